"""A recorded result stands in for the call that a crash cut off, and for no later one."""

import pytest
from support.messages import calls
from support.refunds import Shop, answer, cut_after, finish

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


@pytest.mark.parametrize("one_id", [False, True])
@pytest.mark.parametrize("restarts", [False, True])
def test_once_a_chat_has_gone_by_the_same_call_runs(model, log, restarts, one_id):
    def process(*texts):
        async def main():
            async with lamport.attach(*shop.everyone, log=log, resume=True, repair=True):
                for text in texts:
                    await shop.say(text)

        shop = Shop()
        finish(main())
        return shop.refunds

    def with_one_id(request):
        said = answer(request)
        return calls("call_0", tool="refund", amount=40) if isinstance(said, dict) else said

    model.answer = with_one_id if one_id else answer
    process("Refund 40")
    cut_after(log, "result", 2)
    assert (process("Hello") + process("Refund 40") if restarts else process("Hello", "Refund 40")) == [40]
