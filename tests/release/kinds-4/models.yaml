# Trains the base and the two checkpoints that the other recipes name. Only the models are kept.
model: new
new: {layers: 1, width: 8, heads: 1}
task: {name: arithmetic, digits: 1, size: 40}
prompt: {template: "{problem} ="}
traces: {form: direct}
sampling: {max_tokens: 6}
train: {prompts: 16, lr: 3.0e-2, save_every: 1000}
stages:
  early: {kind: sft, train: {steps: 60}}
  middle: {kind: sft, train: {steps: 60}}
  late: {kind: sft, train: {steps: 60}}
