"""Packages that come as a build for CPUs and one for NVIDIA's GPUs, with no label that says which."""

from typing import NamedTuple


class Framework(NamedTuple):
    for_gpus: tuple[str, ...]  # requirements that bring the GPU's code, the newest CUDA first
    plug_ins: str = ""  # a glob over the packages that add GPU code to it
    suits_cpus: bool = False  # many packages require it with no thought of a GPU


FRAMEWORKS = {
    "torch": Framework(("torch",)),
    "jaxlib": Framework(("jax[cuda13]", "jax[cuda12]"), plug_ins="jax-*-p*"),
    "tensorflow-cpu": Framework(("tensorflow[and-cuda]",), suits_cpus=True),
    "onnxruntime": Framework(("onnxruntime-gpu",), suits_cpus=True),
    "xgboost-cpu": Framework(("xgboost",), suits_cpus=True),
    "paddlepaddle": Framework(("paddlepaddle-gpu",)),
}
