"""A handoff pattern of AG2 classic: a condition, a context variable, and a tool that picks the next agent."""

from autogen.agentchat.group import (
    AgentNameTarget,
    AgentTarget,
    ContextVariables,
    OnCondition,
    ReplyResult,
    StringLLMCondition,
    TerminateTarget,
)
from autogen.agentchat.group.patterns import DefaultPattern

from .agents import assistant
from .messages import calls


def handoff_pattern(on_tool=lambda: None):
    def look_up(order: str, context_variables: ContextVariables) -> ReplyResult:
        """Finds an order."""
        on_tool()
        context_variables["order"] = order
        return ReplyResult(
            message="Unpaid.", target=AgentNameTarget("billing"), context_variables=context_variables
        )

    triage, orders, billing = (
        assistant("triage"),
        assistant("orders", functions=[look_up]),
        assistant("billing"),
    )
    triage.handoffs.add_llm_condition(
        OnCondition(target=AgentTarget(orders), condition=StringLLMCondition(prompt="It is about an order."))
    )
    return DefaultPattern(
        initial_agent=triage,
        agents=[triage, orders, billing],
        context_variables=ContextVariables(data={"order": None}),
        group_after_work=TerminateTarget(),
    )


def handoff_script():
    transfer = calls("call_1", tool="transfer_to_orders_1")
    transfer["tool_calls"][0]["function"]["arguments"] = "{}"
    return [transfer, calls("call_2", tool="look_up", order="A-17"), "Please pay."]
