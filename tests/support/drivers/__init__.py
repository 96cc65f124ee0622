"""A driver for each host. It gives:

- `Team(job, tool)`: a `planner` with the tool `add`, and a critic, who take turns. It has them as
  `members`, the `root` to attach, `talk(task)`, which gives the last thing said, and
  `open_turns_answer()` for a turn left open.
- `bot(name, client)`: one agent on a model. `custom(name, answer)`: one whose reply is a function's.
- `expert(name, *tools)`: one that runs its own tools. `remind(agent, recall)` adds a text to its requests.
- `conversation_with(agent)`: a function that says one more thing to it, in one history.
- `leave_out_results(agent)`: its requests lack them.
- `Cancelled()`: `cancel()` leaves an unanswered call in its stored `history()`, and `say(text)` goes on.
- `ask(agent, text)`: one reply. `BadRequest`: what a 400 raises. `as_tool(agent)`, where the host has that.
- `new_client(base_url)` and `a_call(client, text)`: a model call outside any chat.
"""
