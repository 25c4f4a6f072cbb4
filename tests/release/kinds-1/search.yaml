# Collecting with a hint, a reward model with rollout labels, and budgets that use it.
model: new
out: search
new: {layers: 1, width: 8, heads: 1}
task: {name: arithmetic, digits: 1, size: 40}
prompt: {style: scratchpad}
traces: {style: compact}
sampling: {max_tokens: 24}
train: {optimizer: muon, prompts: 16, lr: 3.0e-2, save_every: 200}
eval: {problems: 8, samples: 4, temperature: 1.0, reach: false, repeats: 2}
stages:
  teach:
    kind: sft
    sft.data: [{}, {hint: &hint "({answer}) {problem}\n"}]
    train.steps: 120
  hinted: {kind: collect, collect: {problems: 12, samples: 4, hint: *hint}}
  solutions: {kind: collect, collect: {problems: 8, keep: 4, correct: false, readable: false}}
  rater:
    kind: reward-model
    reward_model: {data: solutions, labels: rollouts, rollouts: 4}
    train: {steps: 4, lr: 3.0e-3}
budgets:
  best: {strategy: {name: best-of-n, samples: [2, 4], reward_model: rater}}
  beam: {strategy: {name: beam, samples: 4, width: 2, reward_model: rater}}
  optimal:
    strategy: {name: optimal, samples: 2, tokens: 80, bins: 2, reward_model: rater}
    strategy.options: {weighted: [2], beam: [4]}
