"""Checks of what an install's shared libraries need, define and run on."""

from checks.binaries.judge import BinaryJudgement, judge_binaries

__all__ = ["BinaryJudgement", "judge_binaries"]
