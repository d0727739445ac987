"""Facts about CUDA, ROCm, GPUs and NCCL."""
