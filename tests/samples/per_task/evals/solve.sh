#!/bin/sh
if ! reply=$(python3 -c 'import sys, agent; print(agent.answer(sys.argv[1]))' "$1" 2>&1); then
  case $reply in *RateLimit*) exit 75 ;; esac
fi
echo "replied $reply"
echo '{"tokens": 100, "usd": 0.01}'
[ "$reply" = "$TASK_ANSWER" ]
