# DeepSeek-R1's four stages on Countdown, where checks pay. Compare `r1`, where they do harm.
model: new
new: {layers: 3, width: 64}
seeds: [1, 2, 3]
task: {name: countdown, operands: [3], operations: ["+", "-"], max_number: 12}
prompt: {style: scratchpad}
traces: {tag: think, style: compact, paths: blind}
sampling: {max_tokens: 260, batch_tokens: 200000}
train: {optimizer: muon, prompts: 32, lr: 1.0e-3, schedule: linear, save_every: 2000, batch_tokens: 4096}
eval: {problems: 200, samples: 8, temperature: 1.0, top_p: 1.0, reach: false}
stages:
  # The pretraining of `aha`. To skip it, add model=runs/aha/seed-1/pretrain.
  pretrain:
    kind: sft
    if_new: true
    seed: 0
    traces.checks: 1.0
    sft.data: {draws: 48}
    train: {steps: 1400, warmup_steps: 30, lr: 1.0e-2}
  cold-start: {kind: sft, traces.checks: 0.2, train.steps: 60}
  reasoning-rl:
    reward: {format: 0.1, language: 0.1}
    train: &rl {algorithm: dr-grpo, steps: 50, prompts: 16, samples: 8, schedule: constant}
  rejection-sampling:
    kind: collect
    collect: {problems: 1000, samples: 2}
  sft: {kind: sft, model: cold-start, sft: {data: rejection-sampling, epochs: 2}}
  final-rl:
    reward: {format: 0.1, repetition: 0.1}
    train: {<<: *rl, steps: 10}
