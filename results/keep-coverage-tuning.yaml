# The search for the settings of `keep-coverage`, on the validation split.
model: HuggingFaceTB/SmolLM2-135M
task: {name: arithmetic, operations: ["+", "-", "*"], digits: [2]}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {steps: 100, prompts: 8, samples: 16, save_every: 1000}
eval: {split: validation, problems: 200, samples: 4, reach: false, fair: false, base_tries: 0, exact: true, exact_nodes: 0}
stages:
  grpo-2e-6: {model: base, train.lr: 2.0e-6}
  grpo-5e-6: {model: base, train.lr: 5.0e-6}
  grpo-2e-6-weight-75: {kind: interpolate, model: base, interpolate: {trained: grpo-2e-6, weight: 0.75}}
  grpo-5e-6-weight-75: {kind: interpolate, model: base, interpolate: {trained: grpo-5e-6, weight: 0.75}}
  grpo-5e-6-weight-50: {kind: interpolate, model: base, interpolate: {trained: grpo-5e-6, weight: 0.5}}
  kl-10-5e-6: {model: base, train: {lr: 5.0e-6, forward_kl: 0.1}}
  grpo-1e-5: {model: base, train: {lr: 1.0e-5, steps: 50}}
  kl-10-1e-5: {model: base, train: {lr: 1.0e-5, steps: 50, forward_kl: 0.1}}
