"""An agent in shell that calls its model, as does its `setup`, wherever busybox is."""

from support.agents_provider import KEY

SCRIPT = r"""
ask() {
  busybox wget -qO- --header "Authorization: Bearer $OPENAI_API_KEY" --post-data \
    '{"model": "gpt-4o", "user": "'$OPENAI_BASE_URL'", "messages": [{"content": "'$1'"}]}' \
    "$OPENAI_BASE_URL/chat/completions" | grep -q choices
}
env | grep -q sk-real && exit 1
if [ "$1" = setup ]; then
  echo "${OPENAI_BASE_URL#http://*/}" > path-of-setup
  ask setup
else
  # What `setup` was given is soon refused.
  old="${OPENAI_BASE_URL%/*/*}/$(cat path-of-setup)"
  until busybox wget -qO- "$old/models" 2>&1 | grep -q 401; do sleep 0.1; done
  ask task
fi
"""
SETUP, ASK = "sh evals/ask.sh setup", "sh evals/ask.sh"


def use_shell_agent(project, provider, monkeypatch, command):
    """The task's score is what `command` prints, after the model has answered."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    project.write({"evals/ask.sh": SCRIPT, "evals/evolve.jsonl": '{"id": "a", "answer": "b"}'})
    runner = {"kind": "per_task", "command": f"{ASK} && {command}", "score": "printed"}
    runner |= {"setup": SETUP, "env": ["OPENAI_*"], "check_files": False}
    project.configure(runner=runner, grader=None, proposer=None)


def askers(provider):
    return {request["messages"][0]["content"] for request in provider.requests}
