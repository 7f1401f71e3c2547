"""Any sequence of calls leaves the store as it leaves a few dictionaries."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support import WordEmbedder, ids

from retrieval import Retriever
from retrieval.formats import export_file, import_file
from retrieval.index import saved

SCOPES, IDS = st.sampled_from("st"), st.sampled_from("abcde")
TEXTS = st.sampled_from(["red kettle", "blue kettle", "red door", "red " * 300])


class StoreAndModel(RuleBasedStateMachine):
    def __init__(self, store, export):
        super().__init__()
        self.store, self.export = store, export
        self.writer, self.reader = self.open(), self.open()
        self.model = {"s": {}, "t": {}}

    def open(self):
        return Retriever(store=self.store, embedder=WordEmbedder())

    def teardown(self):
        for scope in self.model:
            self.writer.erase(scope)
        self.writer.close()
        self.reader.close()

    def remove(self, memories, doomed):
        while more := {n for n, one in memories.items() if one["source"] in doomed} - doomed:
            doomed |= more
        for name in doomed:
            if (older := memories[name]["older"]) in memories:
                memories[older]["retired"] = True
        for one in memories.values():
            while one["older"] in doomed:
                one["older"] = memories[one["older"]]["older"]
        for name in doomed:
            del memories[name]
        return len(doomed)

    @rule(scope=SCOPES, name=IDS, text=TEXTS, older=st.none() | IDS, source=st.none() | IDS)
    def add(self, scope, name, text, older, source):
        memories = self.model[scope]
        if name in memories:
            return
        fields = {"id": name, "scope": scope, "supersedes": older, "derived_from": source}
        if {older, source} - {None, *memories}:
            with pytest.raises(ValueError):
                self.writer.add(text, **fields)
        else:
            self.writer.add(text, **fields)
            memories[name] = {"text": text, "older": older, "source": source, "retired": False}

    @rule(scope=SCOPES, name=IDS, text=TEXTS)
    def update(self, scope, name, text):
        memories = self.model[scope]
        if name in memories:
            self.writer.update(name, text=text, scope=scope)
            if memories[name]["text"] != text:
                self.remove(memories, {n for n, one in memories.items() if one["source"] == name})
            memories[name]["text"] = text

    @rule(scope=SCOPES, names=st.sets(IDS, max_size=2))
    def delete(self, scope, names):
        memories = self.model[scope]
        assert self.writer.delete(names, scope=scope) == self.remove(
            memories, names & memories.keys()
        )

    @rule(scope=SCOPES)
    def erase(self, scope):
        assert self.writer.erase(scope) == len(self.model[scope])
        self.model[scope] = {}

    @rule()
    def reopen(self):
        self.writer.close()
        self.writer, self.reader = self.reader, self.open()

    @rule()
    def export_erase_and_import(self):
        export_file(self.writer, self.export)
        for scope in self.model:
            self.writer.erase(scope)
        assert import_file(self.writer, self.export).skipped == {}

    @invariant()
    def both_agree_with_the_model(self):
        for store in (self.writer, self.reader):
            for scope, memories in self.model.items():
                listed = [(m.id, m.text, m.supersedes) for m in store.memories(scope=scope)]
                assert listed == [(n, one["text"], one["older"]) for n, one in memories.items()]
                hidden = {one["older"] for one in memories.values()}
                shown = {n for n, one in memories.items() if n not in hidden and not one["retired"]}
                assert set(ids(store.search("any", scope=scope, mode="dense"))) == shown
                red = {name for name in shown if "red" in memories[name]["text"]}
                assert set(ids(store.search("red", scope=scope, mode="lexical"))) == red


def test_the_store_follows_the_model(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "_GROWTH", 2)
    run_state_machine_as_test(
        lambda: StoreAndModel(shared, tmp_path / "export.jsonl"),
        settings=settings(max_examples=25, stateful_step_count=40),
    )
