# "Wait" on Countdown, where checks pay. Compare `wait`, where it hurts every model.
model: new
new: {layers: 3, width: 64}
task: {name: countdown, operands: [3], operations: ["+", "-"], max_number: 12}
prompt: {style: scratchpad}
traces: {tag: think, style: compact, paths: blind}
sampling: {max_tokens: 384, batch_tokens: 200000}
train: {optimizer: muon, prompts: 32, lr: 1.0e-3, schedule: linear, save_every: 2000, batch_tokens: 4096}
eval: {problems: 200, samples: 2, repeats: 2, temperature: 1.0, top_p: 1.0, reach: false}
stages:
  # The pretraining of `aha`. To skip it, add model=runs/aha/seed-1/pretrain.
  pretrain:
    kind: sft
    if_new: true
    seed: 0
    traces.checks: 1.0
    sft.data: {draws: 48}
    train: {steps: 1400, warmup_steps: 30, lr: 1.0e-2}
  never-checks: &lessons
    kind: sft
    model: pretrain
    sft.data: {draws: 16}
    train: {steps: 400, lr: 3.0e-3}
  rare-checks: {<<: *lessons, traces.checks: 0.2}
  cold-start: {<<: *lessons, traces: {checks: 0.2, waits: 0.3}}
budgets:
  no-controller: {model: never-checks, strategy.waits: &waits [0, 1, 2, 4]}
  never-saw-wait: {model: rare-checks, strategy.waits: *waits}
  controller: {model: cold-start, strategy.waits: *waits}
