# Wei et al.'s five arms: as few-shot prompts for `model`, then each taught to a new small model.
model: HuggingFaceTB/SmolLM2-135M
new: {layers: 3, width: 64}
task: {name: arithmetic, digits: [3, 4, 5], size: 12800}
prompt: {style: scratchpad}
traces: {style: compact}
sampling: {max_tokens: 64}
train: {optimizer: muon, steps: 800, prompts: 16, lr: 1.0e-2, warmup_steps: 30, schedule: cosine, save_every: 400, batch_tokens: 4096}
eval: {problems: 150, samples: 4, reach: false, fair: false, base_tries: 0, probe: true}
stages:
  shown-direct: &shown
    kind: eval
    task.digits: [1, 2]
    prompt.shots: 8
    sampling.max_tokens: 40
    eval: {problems: 60, samples: 2, probe: false}
    traces.form: direct
  shown-equation: {<<: *shown, traces.form: equation, eval.against: shown-direct}
  shown-dots: {<<: *shown, traces.form: dots, eval.against: shown-direct}
  shown-answer-first: {<<: *shown, traces.form: answer-first, eval.against: shown-direct}
  shown-scratchpad: {<<: *shown, traces.form: scratchpad, eval.against: shown-direct, eval.probe: true}
  taught-direct: &taught {kind: sft, model: new, traces.form: direct}
  taught-equation: {<<: *taught, traces.form: equation, eval.against: taught-direct}
  taught-dots: {<<: *taught, traces.form: dots, eval.against: taught-direct}
  taught-answer-first: {<<: *taught, traces.form: answer-first, eval.against: taught-direct}
  taught-scratchpad: {<<: *taught, traces.form: scratchpad, eval.against: taught-direct}
