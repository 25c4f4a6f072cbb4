# Two ways to keep GRPO's gain at k = 1 without losing pass@256: a forward KL, and mixed weights.
model: HuggingFaceTB/SmolLM2-135M
seeds: [1, 2, 3]
task: {name: arithmetic, operations: ["+", "-", "*"], digits: [2]}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {steps: 100, prompts: 8, samples: 16, lr: 5.0e-6, save_every: 1000}
eval: {problems: 500, samples: 16, reach: false, fair: false, base_tries: 0, exact: true, exact_nodes: 0}
stages:
  grpo: {}
  interpolated: {kind: interpolate, model: base, interpolate: {trained: grpo, weight: 0.75}}
  forward-kl: {model: base, train.forward_kl: 0.1}
