# `scratchpad`'s direct answers and Nye's layout, with twelve times the examples, on validation.
model: new
new: {layers: 3, width: 64}
kind: sft
task: {name: arithmetic, digits: [2, 3, 4, 5, 6], size: 192000}
prompt: {style: scratchpad}
sampling: {max_tokens: 200, batch_tokens: 200000}
train: {optimizer: muon, prompts: 64, lr: 1.0e-2, warmup_steps: 30, schedule: linear, save_every: 5000, batch_tokens: 4096}
eval: {split: validation, problems: 250, samples: 2, reach: false}
stages:
  direct: {traces.form: direct, train.steps: 3000}
  nye: {model: base, train.steps: 3000}
