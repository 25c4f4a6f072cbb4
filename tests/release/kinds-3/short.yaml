# A comparison on one task. Its responses are so short that the search and pass@k are exact.
task: {name: arithmetic, digits: 1, size: 40}
prompt: {template: "{problem} ="}
sampling: {max_tokens: 6}
eval: {problems: 6, samples: 8, temperature: 1.0, fair_problems: 4, fair_temperatures: [0.5]}
