# For `rlvr eval`.
out: lone
model: arms/grpo/teach/model
task: {name: arithmetic, digits: 1, size: 40}
prompt: {template: "{problem} ="}
sampling: {max_tokens: 6}
eval: {problems: 6, samples: 8, temperature: 1.0}
