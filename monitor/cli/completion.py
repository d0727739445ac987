"""What a shell offers for a half-typed word. Each function suits typer's `autocompletion`."""

from collections.abc import Iterable


def presets(incomplete: str) -> list[str]:
    from monitor.config.presets import preset_names

    return _starting(preset_names(), incomplete)


def checks(incomplete: str) -> list[str]:
    from monitor.manual import explanations

    return _starting(explanations(), incomplete)


def gpus(incomplete: str) -> list[str]:
    """Offer cards and targets, each as one word that needs no quotes."""
    from checks.cuda.gpus import GPUS

    names = (name.removesuffix(" series") for gpu in GPUS for name in (*gpu.names, gpu.target))
    words = (name.removeprefix("Instinct ").removeprefix("Radeon ").replace(" ", "-") for name in names)
    return _starting((word for word in words if _is_gpu(word)), incomplete)


def _is_gpu(word: str) -> bool:
    from checks.cuda.gpus import find_gpu

    try:
        return bool(find_gpu(word))
    except ValueError:
        return False


def _starting(words: Iterable[str], incomplete: str) -> list[str]:
    return [word for word in words if word.lower().startswith(incomplete.lower())]
