# R1-Zero on Qwen2.5-7B: RL straight on the base, on MATH, tested on MATH-500. For 8 GPUs.
# The two rewards follow arXiv 2501.12948. The template is a short paraphrase, and the sizes are ours.
model: Qwen/Qwen2.5-7B
task: {name: math, test: math-500}
prompt: {style: r1-zero}
sampling: {max_tokens: 4096}
reward: {format: 0.1}
train: {rollouts: auto, steps: 400, prompts: 128, samples: 16, lr: 1.0e-6, sharding: zero3, save_every: 10}
eval: {backend: auto, problems: 500, samples: 64, every: 100}
