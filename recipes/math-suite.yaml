# Qwen2.5-7B against its GRPO model on the usual six math benchmarks, as in Yue et al. Needs a GPU.
# For your own models: rlvr compare BASE TRAINED --recipe math-suite
model: Qwen/Qwen2.5-7B
trained: hkust-nlp/Qwen-2.5-7B-SimpleRL-Zoo
task: {name: math}  # not tested: test problems are checked for near copies of its training set
benchmarks: math-suite
prompt: {style: chat}
sampling: {max_tokens: 3000, stop: ["<|im_end|>"]}
eval: {backend: auto, samples: 128}
