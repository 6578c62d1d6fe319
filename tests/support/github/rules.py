"""A bare remote that refuses pushes in the words of GitHub's rulesets."""

CREATION = "Cannot create ref due to creations being restricted."
_HOOK = """#!/bin/sh
while read -r old new ref; do
  case $ref in {pattern})
    echo "error: GH013: Repository rule violations found for $ref."
    echo "- {rule}"
    exit 1
  esac
done
"""


def refuse(bare, pattern, rule=CREATION):
    """One ref that matches fails its whole push. Returns the hook, for deleting."""
    hook = bare / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(_HOOK.format(pattern=pattern, rule=rule))
    hook.chmod(0o755)
    return hook
