# Qwen2.5-1.5B learns MATH from an R1 teacher's samples, against learning it by RL. For 8 GPUs.
# For a teacher on a server, add stages.samples.eval.backend=openai and openai.url=URL.
model: Qwen/Qwen2.5-1.5B
task: {name: math, test: math-500}
prompt: {style: r1-zero}
sampling: {max_tokens: 8192}
train: {rollouts: auto, prompts: 128, sharding: zero2, save_every: 10}
eval: {backend: auto, problems: 500, samples: 64}
stages:
  samples:
    kind: collect
    model: deepseek-ai/DeepSeek-R1-Distill-Qwen-7B
    prompt: {style: chat}
    collect: {problems: 7500, samples: 4, keep: 2, temperature: 0.6}
  by-rl:
    reward: {format: 0.1}
    train: {steps: 400, samples: 16, lr: 1.0e-6}
  distilled:
    kind: sft
    model: base
    sft: {data: samples, epochs: 2}
    train: {lr: 1.0e-5, warmup_steps: 10, schedule: cosine}
    eval: {against: by-rl}
