model: HuggingFaceTB/SmolLM2-360M
task:
  mix:
    - {hub: MU-NLPC/Calc-asdiv_a, split: test, columns: {answer: result}}
    - {hub: MU-NLPC/Calc-mawps, columns: {answer: result}}
  test: {hub: MU-NLPC/Calc-svamp, split: test, columns: {answer: result}}
prompt:
  style: few-shot
  template: "{problem}"
sampling: {max_tokens: 80, stop: ["\n"]}
train: {algorithm: maxrl, stratified: true, steps: 150, prompts: 16, samples: 4, lr: 1.0e-5, temperature: 0.8}
