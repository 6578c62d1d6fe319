memory:
  examples: 0        # how many remembered examples the model is shown
  retrieval: words   # match examples by shared `words` or by shared `letters`
parsing: $parsing     # `exact` takes only a tool's name; `nearest` takes the closest name
sampling:
  temperature: 0.7
  max_tokens: 12
voting:
  samples: 1         # replies drawn per message; the commonest tool wins
