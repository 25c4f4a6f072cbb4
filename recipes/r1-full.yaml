# DeepSeek-R1's four stages on Qwen2.5-7B, on MATH and GSM8K, tested on MATH-500. For 8 GPUs.
# The stages follow arXiv 2501.12948. The data and sizes are ours, and no reward model is used.
model: Qwen/Qwen2.5-7B
task: {name: math, test: math-500}
prompt: {style: r1-zero}
traces: {tag: think}
sampling: {max_tokens: 4096}
train: {rollouts: auto, prompts: 128, samples: 16, lr: 1.0e-6, sharding: zero3, save_every: 10}
eval: {backend: auto, problems: 500, samples: 64}
stages:
  cold-start:
    kind: sft
    sft: {data: [{examples: 2000}], epochs: 2}
    train: &tuning {lr: 1.0e-5, warmup_steps: 5, schedule: cosine}
  reasoning-rl:
    reward: {format: 0.1, language: 0.1}
    train: {steps: 400}
  rejection-sampling:
    kind: collect
    collect: {problems: 7500, samples: 16, keep: 4}
  sft:
    kind: sft
    model: base
    # Add a file of `messages` here for general data beyond mathematics.
    sft: {data: [rejection-sampling, {task: gsm8k}], epochs: 2}
    train: *tuning
  mixed-rl:
    task: {mix: [math, gsm8k]}
    reward: {format: 0.1, overlong: 0.5, repetition: 0.1}
    train: {steps: 100}
