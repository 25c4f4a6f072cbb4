"""The tuned path on a GPU: Triton kernels and CUDA graphs to sample, FlexAttention to train."""
