prompts: [file://agent/prompt.txt]
providers: [file://agent/provider.cjs]
tests: file://evals/tests.jsonl
