# On Countdown, checks and retries are taught and then made rare, and RL on the outcome brings them back.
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
  # Every try is checked here, so that the check is reliable. All seeds share this model.
  pretrain: &pretrain
    kind: sft
    seed: 0
    traces.checks: 1.0
    sft.data: {draws: 48}
    train: {steps: 1400, warmup_steps: 30, lr: 1.0e-2}
  rare-checks: {kind: sft, traces.checks: 0.2, train.steps: 60}
  rl: &rl
    train: {algorithm: dr-grpo, steps: 50, prompts: 16, samples: 8, schedule: constant}
  # The controls: no room for a second try, checks that are coin flips, and no checks at all.
  no-room-rl: {<<: *rl, model: rare-checks, sampling.max_tokens: 56}
  unreliable:
    kind: sft
    model: pretrain
    traces: {checks: 0.2, false_verdicts: 0.5}
    sft.data: {draws: 8}
    train: {steps: 200, lr: 3.0e-3}
  unreliable-rl: *rl
  never-checks: {<<: *pretrain, model: base, traces.checks: 0.0, train: {steps: 700, warmup_steps: 30, lr: 1.0e-2}}
  never-checks-rl: *rl
