"""Calls a server as Python's SDK does by default: tour.py URL sync|async. Prints each part that has passed."""

import asyncio
import inspect
import sys
from datetime import datetime

from langgraph_sdk import get_client, get_sync_client

URL, KIND = sys.argv[1:]
client = (get_client if KIND == "async" else get_sync_client)(url=URL, api_key=None)


async def call(result):
    return await result if inspect.isawaitable(result) else result


async def parts_of(stream):
    stream = await call(stream)
    if KIND == "async":
        async for part in stream:
            yield part
    else:
        for part in stream:
            yield part


async def events_of(stream):
    return {part.event async for part in parts_of(stream)}


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


def last_of(values):
    return values["messages"][-1]["content"]


async def assistants(thread_id):
    api = client.assistants
    made = (await call(api.create("agent", config={"configurable": {"style": "verse"}})))["assistant_id"]
    await call(api.update(made, name="Poet"))
    assert (await call(api.set_latest(made, 1)))["name"] == "Untitled"
    assert len(await call(api.get_versions(made))) == len(await call(api.search())) == await call(api.count()) == 2
    assert (await call(api.get_graph(made)))["nodes"]
    assert list(await call(api.get_subgraphs(made))) == ["research"]
    assert (await call(api.get_schemas(made)))["graph_id"] == (await call(api.get(made)))["graph_id"] == "agent"
    assert last_of(await call(client.runs.wait(thread_id, made, input=saying("Hi")))) == "You said: Hi"
    await call(api.delete(made, delete_threads=True))
    assert await call(client.threads.count()) == 0


async def threads(_):
    api = client.threads
    steps = [{"updates": [{"values": saying("Hi"), "as_node": "model"}]}]
    made = (await call(api.create(graph_id="agent", supersteps=steps)))["thread_id"]
    first = (await call(api.get_state(made)))["checkpoint"]
    latest = (await call(api.update_state(made, saying("More"), as_node="model")))["checkpoint"]
    await call(api.update(made, metadata={"title": "Trip"}))
    assert last_of((await call(api.get_state(made, first)))["values"]) == "Hi"
    assert last_of((await call(api.get_state(made, checkpoint_id=first["checkpoint_id"])))["values"]) == "Hi"
    assert len(await call(api.get_history(made, before=latest))) == 1
    await call(api.copy(made))
    assert (await call(api.get(made)))["status"] == "idle"
    await call(api.delete(made))
    assert len(await call(api.search(metadata={"title": "Trip"}))) == 1


async def runs(thread_id):
    api = client.runs
    modes = ["values", "messages-tuple"]
    assert "messages" in await events_of(api.stream(thread_id, "agent", input=saying("Hi"), stream_mode=modes))
    run_id = (await call(api.create(thread_id, "agent", input=saying("pay"))))["run_id"]
    for mode in [None, "values", modes]:
        assert "values" in await events_of(api.join_stream(thread_id, run_id, stream_mode=mode))
    assert (await call(api.join(thread_id, run_id)))["__interrupt__"]
    assert last_of(await call(api.wait(thread_id, "agent", command={"resume": "yes"}))) == "Result: yes"
    async for part in parts_of(client.threads.join_stream(thread_id, last_event_id="-")):
        if part.data == {"status": "run_done", "run_id": run_id}:
            break
    await call(api.delete(thread_id, (await call(api.get(thread_id, run_id)))["run_id"]))
    assert await call(api.list(thread_id, select=["status"])) == [{"status": "success"}] * 2


async def threadless(_):
    api = client.runs
    assert "values" in await events_of(api.stream(None, "agent", input=saying("Hi")))
    failed = await call(api.wait(None, "agent", input=saying("fail"), raise_error=False))
    assert failed["__error__"]["message"] == "A node failed."
    batch = await call(api.create_batch([{"assistant_id": "agent", "input": saying("Hi"), "thread_id": None}]))
    for run in [*batch, await call(api.create(None, "agent", input=saying("Hi")))]:
        assert last_of(await call(api.join(run["thread_id"], run["run_id"]))) == "You said: Hi"


async def cancels(thread_id):
    api = client.runs
    for wait in [False, True]:
        run = await call(api.create(thread_id, "agent", input=saying("forever")))
        await call(api.cancel(thread_id, run["run_id"], wait=wait))
    await call(api.create(thread_id, "agent", input=saying("forever")))
    await call(api.cancel_many(status="all"))
    assert [run["status"] for run in await call(api.list(thread_id))] == ["interrupted"] * 3


async def crons(thread_id):
    api = client.crons
    await call(client.runs.create(thread_id, "agent", input=saying("Later"), after_seconds=3600))
    assert [run["status"] for run in await call(client.runs.list(thread_id))] == ["pending"]
    end = datetime.fromisoformat("2099-01-01T00:00")
    daily = await call(api.create("agent", schedule="0 8 * * *", input=saying("Hi"), end_time=end))
    own = await call(api.create_for_thread(thread_id, "agent", schedule="0 9 * * 1", input=saying("Hi")))
    assert await call(api.count()) == 2
    assert (await call(api.update(own["cron_id"], enabled=False)))["next_run_date"] is None
    assert [cron["cron_id"] for cron in await call(api.search(thread_id=thread_id))] == [own["cron_id"]]
    for cron in [daily, own]:
        await call(api.delete(cron["cron_id"]))
    assert await call(api.search()) == []


async def store(_):
    api = client.store
    await call(api.put_item(["users", "ann"], "k", {"n": 1}))
    assert (await call(api.get_item(["users", "ann"], "k")))["value"] == {"n": 1}
    assert len((await call(api.search_items(["users"])))["items"]) == 1
    assert await call(api.list_namespaces()) == {"namespaces": [["users", "ann"]]}
    await call(api.delete_item(["users", "ann"], "k"))
    assert await call(api.get_item(["users", "ann"], "k")) is None


async def main():
    for part in [assistants, threads, runs, threadless, cancels, crons, store]:
        await part((await call(client.threads.create()))["thread_id"])
        print(part.__name__)


asyncio.run(main())
