"""What a shell offers for a half-typed word. Each function suits typer's `autocompletion`."""

import re
from collections.abc import Iterable
from contextlib import suppress


def presets(incomplete: str) -> list[str]:
    from monitor.config.presets import preset_names

    return _starting(preset_names(), incomplete)


def checks(incomplete: str) -> list[str]:
    from monitor.manual import explanations

    return _starting(explanations(), incomplete)


def gpus(incomplete: str) -> list[str]:
    """Offer cards and targets, each as one word that needs no quotes."""
    from checks.cuda.gpus import GPUS, find_gpu

    names = (re.sub("^(Instinct|Radeon) | series$", "", name) for gpu in GPUS for name in (*gpu.names, gpu.target))
    offered = []
    for word in _starting((name.replace(" ", "-") for name in names), incomplete):
        with suppress(ValueError):
            offered += [word] if find_gpu(word) else []
    return offered


def _starting(words: Iterable[str], incomplete: str) -> list[str]:
    return [word for word in words if word.lower().startswith(incomplete.lower())]
