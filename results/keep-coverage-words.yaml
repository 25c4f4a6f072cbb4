# `keep-coverage` on the task and with the training settings of `word-problems`.
model: HuggingFaceTB/SmolLM2-135M
seed: 1
task:
  hub: MU-NLPC/Calc-mawps
  columns: {answer: result}
  test: {name: svamp}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {steps: 60, prompts: 8, samples: 16, lr: 1.0e-5, save_every: 1000}
eval: {problems: 500, samples: 4, reach: false, fair: false, base_tries: 0, exact: true, exact_nodes: 0}
stages:
  grpo: {}
  forward-kl: {model: base, train.forward_kl: 0.1}
