# A comparison on a suite of benchmarks, with none of the further evidence.
prompt: {template: "{problem} ="}
sampling: {max_tokens: 6}
eval: {problems: 4, samples: 8, temperature: 1.0, fair: false, exact: false, divergence: false}
controls: {sharpened: false}
benchmarks:
  Sums: {name: arithmetic, digits: 1, size: 40}
  Two digits: {name: arithmetic, digits: 2, size: 40, eval.samples: 4}
