"""A nightly channel whose engine has a real shared library, which uses a real NCCL."""

from tests.support.libraries import NCCL_2_18, elf, nccl
from tests.support.nightlies import LINUX, Nightlies

GPUS = "sm_70 sm_80 sm_90"


class GpuNightlies(Nightlies):
    def __init__(self, host, variants=("cu128",), pythons=("3.12",)):
        super().__init__(host, {variant: [LINUX] for variant in variants}, pythons, nights=0)
        self.watch |= {"install": ["engine"], "inspect": True}
        for variant in variants:
            self[variant].remove("nvidia*")
            for version in ("2.18.1", "2.19.3"):
                members = {"nvidia/nccl/lib/libnccl.so.2": nccl(version)}
                self.library(variant, "nvidia-nccl-cu12", version, ["x86_64"], members=members)

    def compile(self, days_ago, gpus=GPUS, uses=NCCL_2_18, variants=None):
        library = elf("libengine.so", uses=uses, needs=("libnccl.so.2",), gpus=gpus)
        for variant in variants or self.matrix:
            self.build(
                variant, days_ago, requires=["nvidia-nccl-cu12==2.18.1"], members={"engine/libengine.so": library}
            )
