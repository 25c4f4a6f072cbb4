# As `aha`, with a controller that is taught to avoid the results that it has already tried.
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
  untried:
    kind: sft
    seed: 0
    traces: {paths: untried, checks: 1.0, retries: 1.0}
    sft.data: {draws: 24}
    train: {steps: 500, prompts: 16, lr: 1.0e-2}
  rare-checks: {kind: sft, traces: {paths: untried, checks: 0.2}, train.steps: 60}
  rl:
    train: {algorithm: dr-grpo, steps: 50, prompts: 16, samples: 8, schedule: constant}
