"""What is deleted stays deleted, no source overwrites another, and no secret is kept."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from stores import bytes_of
from support import chat, ids, texts, utc, write_lines

from retrieval import Retriever
from retrieval.formats import export_file, import_file, importer
from retrieval.write.intake import Intake

KEY = "sk-" + "proj-" + "Zq81Kv7Lm2Xw9Rt4Yb6Nc3Hd5Jf0Gs8Ap1Ue"
CARD = ["Where can I see my orders?", "Under your account.", "My card ends in 4821", "Saved it."]


@pytest.fixture
def store():
    return Retriever(embedder=False, timezone="UTC")


def shown(store):
    return texts(store.visible(ids(store.memories())))


def save(folder, **notes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in notes.items():
        (folder / f"{name}.md").write_text(text)
    return folder


def table(path, *lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def counts(summary):
    return summary.added, summary.replaced, summary.unchanged


class TestConversations:
    def test_a_deleted_last_exchange_stays_deleted_as_the_chat_goes_on(self, store):
        store.delete(store.observe(chat(*CARD), session="s")[2:])
        store.observe(chat(*CARD), session="s")
        store.observe(chat(*CARD, "Forget that", "Done."), session="s")
        assert shown(store) == [*CARD[:2], "Forget that", "Done."]

    def test_a_deleted_session_stays_deleted_until_its_scope_is_erased(self, store):
        store.observe(chat(*CARD), session="s")
        store.delete_where({"session": "s"})
        store.observe(chat(*CARD, "Thanks"), session="s")
        assert shown(store) == ["Thanks"]
        store.erase("default")
        assert len(store.observe(chat(*CARD), session="s")) == 4

    def test_an_app_may_drop_the_deleted_exchange_and_go_on(self, store):
        store.delete(store.observe(chat(*CARD), session="s")[2:])
        store.observe(chat(*CARD[:2], "My card ends in 4822", "Got it."), session="s")
        assert shown(store) == [*CARD[:2], "My card ends in 4822", "Got it."]

    def test_a_turn_that_was_added_in_mid_chat_is_not_observed_again(self, store):
        store.observe(chat(*CARD[:2]), session="s")
        store.add(CARD[2], speaker="user", session="s")
        assert len(store.observe(chat(*CARD), session="s")) == 1
        store.add("A remark on the side", speaker="user", session="s")
        store.observe(chat(*CARD, "Thanks"), session="s")
        assert shown(store) == [*CARD, "A remark on the side", "Thanks"]

    def test_a_window_may_regenerate_an_exchange_that_had_two_replies(self, store):
        asked = {"role": "user", "content": CARD[2]}
        store.observe(chat(*CARD[:2]), session="s")
        for replies in (["Let me see.", "Saved it."], ["One moment.", "It is saved."]):
            said = [{"role": "assistant", "content": one} for one in replies]
            store.observe([asked, *said], session="s")
        assert shown(store) == [*CARD[:3], "One moment.", "It is saved."]

    @pytest.mark.parametrize("has_ids", [False, True])
    @pytest.mark.parametrize("window", [2, 4])
    def test_the_log_of_an_observed_chat_adds_only_the_rest(self, store, tmp_path, has_ids, window):
        said = [*CARD, "Thanks", "Any time.", "Bye", "Goodbye."]
        log = [
            one | {"session": "s"} | ({"id": f"m{at}"} if has_ids else {})
            for at, one in enumerate(chat(*said))
        ]
        store.observe(chat("Another chat", "Yes.", "It takes", "Some serials."), session="other")
        store.delete_where({"session": "other"})
        for end in (2, 4):
            store.observe(log[:end][-window:], session="s", tags=["live"])
        store.delete_where({"text": {"$contains": "4821"}})
        path = tmp_path / "log.jsonl"
        write_lines(path, log[:4])
        assert counts(import_file(store, path)) == (0, 0, 4)
        store.observe(log[:6], session="s", tags=["live"])
        assert store.observe(log[:6], session="s") == []
        write_lines(path, log)
        assert counts(import_file(store, path)) == (2, 0, 6)
        assert store.observe(log, session="s") == []
        assert shown(store) == [*said[:2], *said[3:]]
        assert len(store.memories(where={"tags": {"$contains": "live"}})) == 5

    def test_a_transcript_with_its_middle_trimmed_is_stored_once(self, store):
        said = [f"Message number {number} of this chat" for number in range(30)]
        for end in range(2, 31, 2):
            messages = chat(*said[:end])
            store.observe(messages[:2] + messages[2:][-4:], session="s")
            if end == 10:
                store.delete_where({"text": said[9]})
        assert shown(store) == said[:9] + said[10:]

    def test_a_streamed_reply_is_one_memory_and_keeps_its_facts(self, store):
        reply = "Take 400 mg with food, twice a day."
        store.observe(chat("How much?", reply[:8]), session="s", facts=["She takes a pill"])
        for end in (12, 20, len(reply), 12):
            store.observe(chat("How much?", reply[:end]), session="s")
        assert texts(store.memories()) == ["How much?", reply, "She takes a pill"]

    def test_a_reply_that_is_still_in_the_transcript_has_not_grown(self, store):
        said = ["Hi", "Hello there", *CARD, "Hi", "Hello", "Bye", "Bye!"]
        store.observe(chat(*said[:-2]), session="s")
        store.observe(chat(*said[:2], *said[-4:]), session="s")
        assert shown(store) == said

    def test_a_regenerated_reply_supersedes_the_first(self, store):
        _, first = store.observe(chat("How much?", "Take 4000 mg"), session="s")
        store.update(first, pinned=True, tags=["health"])
        [second] = store.observe(chat("How much?", "Take 400 mg"), session="s")
        assert shown(store) == ["How much?", "Take 400 mg"]
        assert ids(store.history(second)) == [first, second]
        assert (store.get(second).pinned, store.get(second).tags) == (True, ("health",))

    def test_an_edited_question_may_be_observed_before_its_new_reply(self, store):
        for said in (CARD, [*CARD[:2], "I pay in cash"], [*CARD[:2], "I pay in cash", "Fine."]):
            store.observe(chat(*said), session="s")
        assert shown(store) == said

    def test_going_back_to_an_earlier_version_makes_it_current_again(self, store):
        for said in (["Take 4000 mg"], ["Take 400 mg"], ["Take 4000 mg"]):
            store.observe(chat("How much?", *said), session="s")
        assert shown(store) == ["How much?", "Take 400 mg"]
        store.observe(chat("How much?", "Take 4000 mg", "Really?"), session="s")
        assert shown(store) == ["How much?", "Take 4000 mg", "Really?"]

    def test_a_message_edited_in_the_middle_supersedes_only_itself(self, store):
        said = [*CARD, "And where is my invoice?", "It was sent by email."]
        store.observe(chat(*said), session="s")
        said[2] = "My card ends in 77"
        assert len(store.observe(chat(*said), session="s")) == 1
        assert sorted(shown(store)) == sorted(said)

    def test_a_long_transcript_is_compared_from_its_first_change(self, store):
        said = [f"Message number {number} of this chat" for number in range(400)]
        store.delete(store.observe(chat(*said[:398]), session="s")[390])
        assert len(store.observe(chat(*said), session="s")) == 2
        for at in (399, 150, 3):
            said[at] = f"Quite another thing, said in place of {at}"
            assert len(store.observe(chat(*said), session="s")) == 1
        assert store.observe(chat(*said[:120]), session="s") == []
        assert sorted(shown(store)) == sorted(said[:390] + said[391:])

    def test_a_message_keeps_its_own_id_and_time_and_takes_the_calls_fields(self, store):
        first = {"role": "user", "content": "yes", "id": "m1", "timestamp": "2026-03-01T10:00"}
        fields = {"metadata": {"app": "web"}, "tags": ["chat"], "expires_at": "2099-01-01"}
        messages = [first, {"role": "assistant", "content": "Good."}]
        names = store.observe(messages, session="s", timestamp="2026-03-02", **fields)
        asked, reply = map(store.get, names)
        assert (asked.id, asked.timestamp) == ("m1", utc(2026, 3, 1, 10))
        assert (reply.timestamp, reply.expires_at) == (utc(2026, 3, 2), utc(2099, 1, 1))
        assert (reply.metadata, reply.tags) == ({"app": "web"}, ("chat",))
        assert store.observe([first | {"id": "m2"}], session="s") == ["m2"]
        assert store.observe([first | {"content": "no"}], session="other") != ["m1"]
        assert store.get("m1") == asked
        with pytest.raises(TypeError, match="no option 'tag'"):
            store.observe(messages, session="s", tag="chat")

    def test_ids_that_change_with_every_call_store_nothing_twice(self, store):
        for call, end in enumerate((2, 4, 4)):
            messages = [m | {"id": f"{call}.{at}"} for at, m in enumerate(chat(*CARD[:end]))]
            store.observe(messages, session="s")
        assert shown(store) == CARD

    def test_turns_whose_marks_agree_by_chance_are_told_apart(self, store):
        for said in ("Room 130", "Room 201"):
            assert len(store.observe(chat(said), session="s")) == 1


class TestCapture:
    def test_a_pasted_key_is_neither_stored_nor_shown(self, file):
        with Retriever(store=file, embedder=False) as store:
            messages = chat(f"why does OPENAI_API_KEY={KEY} fail?", f"{KEY} has expired.")
            for _ in range(2):
                store.observe(messages, session="s")
            assert shown(store) == [
                "why does OPENAI_API_KEY=[secret] fail?",
                "[secret] has expired.",
            ]
            assert KEY[8:].encode() not in bytes_of(file.parent)
            assert store.get(store.add(KEY)).text == KEY

    def test_masking_can_be_turned_off(self):
        store = Retriever(embedder=False, mask_secrets=False)
        assert store.get(store.observe(chat(KEY), session="s")[0]).text == KEY

    def test_an_imported_chat_is_cleaned_and_a_note_is_not(self, store, tmp_path):
        url = "DATABASE_URL=postgres://app:" + "h7Tq2mZ9@db/shop"
        write_lines(tmp_path / "in/chat.jsonl", chat(f"Use {url}", "<think>Hm.</think>Will do."))
        for _ in range(2):
            import_file(store, save(tmp_path / "in", **{"1": url}))
        assert shown(store) == [url, "Use DATABASE_URL=postgres://app:[secret]@db/shop", "Will do."]

    def test_only_what_was_said_is_stored(self, store):
        asked = "<system-reminder>The todo list is empty.</system-reminder> Rename the table"
        said = [asked, "<think>Or drop it.</think>Renamed it.", "<private>4821</private>"]
        store.observe(chat(*said), session="s")
        assert shown(store) == ["Rename the table", "Renamed it."]

    def test_recalled_lines_are_not_stored_again(self, store):
        fact = store.add("The spare key is in the blue tin")
        for session in "abc":
            lines = store.context("where is the spare key?", min_relevance=0)
            assert "blue tin" in lines
            store.observe(chat(f"{lines}\n\nwhere is the spare key?"), session=session)
        store.delete(fact)
        assert shown(store) == ["where is the spare key?"] * 3


class TestForgetting:
    SAID = ("Hello", "Hi!", "I was diagnosed with X", "Sorry about your X.", "Any film?", "Up.")

    @pytest.mark.parametrize("chosen", [2, 3, 6])
    def test_an_exchange_goes_whole_with_the_facts_drawn_from_it(self, store, chosen):
        names = store.observe(chat(*self.SAID[:2]), session="s")
        *turns, fact = store.observe(chat(*self.SAID[:4]), session="s", facts=["Has X"])
        names += [*turns, *store.observe(chat(*self.SAID), session="s"), fact]
        assert ids(store.exchanges(names[chosen])) == [*turns, fact]
        assert store.delete(names[chosen], exchange=True) == 3
        store.observe(chat(*self.SAID), session="s", facts=["Has X"])
        assert shown(store) == [*self.SAID[:2], *self.SAID[4:]]

    def test_an_exchange_includes_earlier_versions_and_stops_at_a_deleted_turn(self, store):
        names = store.observe(chat(*self.SAID[:4]), session="s")
        [reply] = store.observe(chat(*self.SAID[:3], "X is treatable."), session="s")
        store.delete(names[2])
        assert store.delete(reply, exchange=True) == 2
        assert texts(store.memories()) == list(self.SAID[:2])

    def test_an_exchange_holds_together_whenever_its_turns_were_dated(self, store):
        names = store.observe(chat(*self.SAID), session="s")
        store.observe(chat(*self.SAID[:3], "X is treatable."), session="s")
        store.remember(self.SAID[2], speaker="user")
        store.delete(names[2], exchange=True)
        assert texts(store.memories()) == [*self.SAID[:2], *self.SAID[4:]]

    def test_between_people_only_a_question_and_its_answer_belong_together(self, store):
        said = [("Ann", "Morning"), ("Bob", "Any news?"), ("Ann", "I quit"), ("Bob", "Lunch at 1")]
        names = store.add_many({"speaker": w, "text": t, "session": "s"} for w, t in said)
        assert ids(store.exchanges(names[2])) == names[1:3]

    def test_old_turns_can_go_while_their_facts_stay(self, store):
        facts = [{"text": "Has X", "pinned": True}]
        fact = store.observe(chat(*self.SAID), session="s", facts=facts)[-1]
        assert store.delete_where({"session": "s"}, keep_derived=True) == 6
        assert [(one.id, one.derived_from) for one in store.pins()] == [(fact, ())]


class TestGuesses:
    def test_no_id_or_session_depends_on_the_words(self, tmp_path):
        def names(pin):
            said = chat(f"My PIN is {pin}", "Noted.")
            store = Retriever(embedder=False)
            store.observe(said, session="s", scope="chat")
            import_file(store, write_lines(tmp_path / "c.jsonl", said), scope="file")
            import_file(store, table(tmp_path / "t.csv", "text", f"PIN {pin}"), scope="table")
            return [(m.id, m.session) for one in store.scopes() for m in store.memories(scope=one)]

        assert names(4821) == names(7730)
        assert len({Retriever(["PIN 4821"], embedder=False).memories()[0].id for _ in "ab"}) == 2

    def test_the_record_does_not_single_out_a_removed_pin(self, store):
        [name] = store.observe(chat("My PIN is 4821"), session="s")
        store.update(name, text="My PIN is secret")
        guesses = (f"My PIN is {pin:04}" for pin in range(3000, 6000))
        assert sum(not store.new_turns(chat(one), session="s") for one in guesses) > 5


class TestImports:
    def test_an_unchanged_file_undoes_nothing_until_it_is_taken_afresh(self, store, tmp_path):
        path = write_lines(tmp_path / "c.jsonl", chat("the password is plum-42", "Noted.", "Bye"))
        write_lines(
            path, [m | {"id": f"m{at}"} for at, m in enumerate(map(json.loads, path.open()))]
        )
        import_file(store, path)
        first, second, _ = ids(store.memories())
        store.update(first, text="the password is gone", pinned=True)
        store.add("There is a password", derived_from=[first])
        store.delete(second)
        before = store.memories()
        assert counts(import_file(store, path)) == (0, 0, 3) and store.memories() == before
        assert counts(import_file(store, path, again=True)) == (1, 1, 1)
        assert sorted(shown(store)) == ["Bye", "Noted.", "the password is plum-42"]

    def test_a_changed_note_keeps_the_users_pin_and_tags(self, store, tmp_path):
        notes = save(
            tmp_path / "n", **{"1": "---\ntags: [draft]\n---\nRent is 900", "2": "Gas: 40"}
        )
        import_file(store, notes)
        store.update("n/1.md", pinned=True, tags=["draft", "mine"])
        store.delete("n/2.md")
        save(notes, **{"1": "---\ntags: [final]\n---\nRent is 950", "2": "Gas: 45"})
        assert counts(import_file(store, notes)) == (1, 1, 0)
        rent = store.get("n/1.md")
        assert (rent.text, rent.pinned, rent.tags) == ("Rent is 950", True, ("final", "mine"))

    def test_two_folders_of_one_name_both_stay(self, store, tmp_path):
        work = save(tmp_path / "work/notes", **{"1": "Shop uses pnpm", "2": "The same"})
        home = save(tmp_path / "home/notes", **{"1": "Blog uses Hugo", "2": "The same"})
        for folder in (work, home, work, save(home, **{"1": "Blog uses Zola", "2": "Not now"})):
            import_file(store, folder)
        assert sorted(shown(store)) == ["Blog uses Zola", "Not now", "Shop uses pnpm", "The same"]

    def test_a_folder_that_has_moved_goes_on_as_the_same(self, store, tmp_path):
        import_file(store, old := save(tmp_path / "a/notes", **{"1": "Rent is 900", "2": "Gone"}))
        store.delete("notes/2.md")
        import_file(store, new := shutil.move(old, tmp_path / "notes"))
        import_file(store, save(new, **{"1": "Rent is 950"}))
        assert shown(store) == ["Rent is 950"]

    @pytest.mark.parametrize("location", ["file", "database"], indirect=True)
    def test_a_renamed_note_stays_deleted_or_corrected_until_it_changes(self, location, tmp_path):
        notes = save(tmp_path / "n", bank="My PIN is 4821", door="The code is 77", rent="It is 900")
        with Retriever(store=location, embedder=False) as store:
            import_file(store, notes)
            store.delete("n/bank.md"), store.update("n/door.md", text="The code is secret")
            for path in list(notes.iterdir()):
                path.rename(notes / f"old {path.name}")
            for _ in range(2):
                import_file(store, notes, sync=True)
                assert shown(store) == ["The code is secret", "old rent\n\nIt is 900"]
            import_file(store, save(notes, **{"old bank": "I have a new bank"}))
            assert shown(store)[-1] == "old bank\n\nI have a new bank"

    def test_a_note_is_the_same_whichever_folder_above_it_is_imported(self, store, tmp_path):
        inner = save(tmp_path / "vault/home", **{"1": "Rent is 900"})
        import_file(store, inner.parent)
        assert counts(import_file(store, save(inner, **{"1": "Rent is 950"}) / "1.md"))[:2] == (
            0,
            1,
        )

    def test_a_table_that_would_overwrite_another_is_refused_whole(self, store, tmp_path):
        import_file(store, table(tmp_path / "a.csv", "id,text", "1,Buy milk"))
        rows = (f"{number},Row {number}" for number in range(2000, 0, -1))
        other = table(tmp_path / "b.csv", "id,text", *rows)
        for target in (store, Retriever(embedder=False)):
            before = target.memories()
            with pytest.raises(ValueError, match=r"b\.csv, line 2001 has the id '1'.*--replace"):
                import_file(target, other if before else tmp_path)
            assert target.memories() == before
        assert counts(import_file(store, other, replace=True)) == (1999, 1, 0)

    def test_chats_that_open_alike_stay_apart_and_a_copy_adds_nothing(self, store, tmp_path):
        for name, topic in (("a", "Lisbon"), ("b", "Oslo"), ("copy", "Oslo")):
            said = chat("hi", "Hello!", f"Tell me of {topic}", "Gladly.")
            import_file(store, write_lines(tmp_path / f"{name}.jsonl", said))
        sessions = [one.session for one in store.memories()]
        assert [sessions.count(one) for one in set(sessions)] == [4, 4]

    def test_an_emptied_note_goes_and_a_removed_one_goes_with_sync(self, store, tmp_path):
        notes = save(tmp_path / "n", **{"1": "Rent is 900", "2": "Gas is 40", "3": "Stays"})
        import_file(store, notes), import_file(store, save(tmp_path / "other", **{"2": "Also"}))
        (notes / "2.md").unlink()
        summary = import_file(store, save(notes, **{"1": " \n"}))
        assert shown(store) == ["Gas is 40", "Stays", "Also"]
        assert (summary.removed, summary.gone) == (1, 1)
        assert import_file(store, notes, sync=True, dry_run=True).removed == 1
        assert import_file(store, notes, sync=True).removed == 1
        assert shown(store) == ["Stays", "Also"]
        assert import_file(store, save(notes, **{"1": "Rent is 900", "2": "Gas is 40"})).added == 2

    def test_an_edited_paragraph_replaces_its_memory_but_a_new_file_replaces_none(
        self, store, tmp_path
    ):
        import_file(store, path := table(tmp_path / "f.txt", "Rent is 900", "The boiler is new"))
        assert counts(import_file(store, table(path, "Rent is 950", "The boiler is new"))) == (
            0,
            1,
            1,
        )
        assert counts(import_file(store, table(path, "Rent is 990", "The boiler is old"))) == (
            2,
            0,
            0,
        )

    def test_an_import_cut_off_between_two_edited_rows_doubles_neither(
        self, store, tmp_path, monkeypatch
    ):
        rows = ["The boiler is new", "Rent is 900 a month", "Gas is 40 a month"]
        import_file(store, path := table(tmp_path / "f.txt", *rows))
        rows[1:] = [f"{one} now" for one in rows[1:]]
        flush = Intake.flush

        def cut_off(intake):
            flush(intake)
            if intake.counts["replaced"]:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(importer, "_BATCH", 2)
            patch.setattr(Intake, "flush", cut_off)
            import_file(store, table(path, *rows))
        import_file(store, path)
        assert shown(store) == rows

    def test_a_later_export_of_a_chat_brings_back_no_deleted_message(self, store, tmp_path):
        def export(name, first, last):
            lines = (f"14/03/2025, 09:{n:02} - Ann: Message {n}" for n in range(first, last))
            return table(tmp_path / f"WhatsApp Chat with Ann{name}.txt", *lines)

        import_file(store, export("", 0, 6))
        store.delete_where({"text": "Message 4"})
        assert counts(import_file(store, export(" (1)", 3, 8))) == (2, 0, 3)
        assert len({one.session for one in store.memories()}) == 1

    @pytest.mark.parametrize("names", ["ab", "ba"])
    def test_a_codex_fork_repeats_nothing_of_its_parent(self, store, tmp_path, names):
        def rollout(name, day, about, *said):
            events = [("session_meta", about)] + [
                ("response_item", {"type": "message", "role": "user", "content": one})
                for one in said
            ]
            lines = (
                {"timestamp": f"2026-09-0{day}T10:00Z", "type": t, "payload": p} for t, p in events
            )
            write_lines(tmp_path / f"rollout-{name}.jsonl", lines)

        rollout(names[0], 1, {"id": "p"}, "Use port 7001", "Now use port 7002")
        rollout(names[1], 9, {"id": "f", "forked_from_id": "p"}, "Use port 7001", "Add a timer")
        for _ in range(2):
            import_file(store, tmp_path)
            found = [(one.timestamp.day, one.text) for one in store.memories()]
            assert found == [(1, "Use port 7001"), (1, "Now use port 7002"), (9, "Add a timer")]

    def test_a_claude_code_fork_repeats_nothing_of_its_parent(self, store, tmp_path):
        def event(session, uuid, text, **more):
            message = {"role": "user", "content": text}
            time = f"2026-09-0{len(session)}T10:00Z"
            own = {"type": "user", "sessionId": session, "uuid": uuid, "timestamp": time}
            return own | {"message": message, **more}

        write_lines(tmp_path / "p.jsonl", [event("p", "u1", "Use port 7001")])
        copy = event(
            "fork", "u2", "Use port 7001", forkedFrom={"sessionId": "p", "messageUuid": "u1"}
        )
        write_lines(tmp_path / "f.jsonl", [copy, event("fork", "u3", "Add a timer")])
        for _ in range(2):
            import_file(store, tmp_path)
            assert [(m.timestamp.day, m.text) for m in store.memories()] == [
                (1, "Use port 7001"),
                (4, "Add a timer"),
            ]

    def test_a_corpus_that_is_loaded_again_undoes_nothing(self, file):
        corpus = ["My PIN is 4821", "Delete me", {"id": "a", "text": "Pin me"}]
        with Retriever(corpus, store=file, embedder=False) as store:
            first, second, _ = ids(store.memories())
            store.update(first, text="My PIN is secret"), store.delete(second)
            store.update("a", pinned=True)
            before = store.memories()
        with Retriever(corpus, store=file, embedder=False) as store:
            assert store.memories() == before

    def test_an_older_export_brings_back_no_deleted_turn(self, store, tmp_path):
        names = store.observe(chat(*CARD), session="s")
        export_file(store, tmp_path / "out.jsonl")
        store.delete(names[2:])
        assert counts(import_file(store, tmp_path / "out.jsonl")) == (0, 0, 4)

    def test_an_export_tells_equal_turns_apart(self, store, tmp_path, monkeypatch):
        monkeypatch.setattr(importer, "_BATCH", 2)
        for session in "st":
            store.observe(chat(*["go on", "ok"] * 3), session=session, timestamp="2025-03-01")
        store.update(ids(store.memories())[4], pinned=True)
        export_file(store, path := tmp_path / "all.jsonl")
        before, other = store.memories(), Retriever(embedder=False, timezone="UTC")
        assert counts(import_file(store, path)) == (0, 0, 12)
        assert counts(import_file(other, path)) == (12, 0, 0)
        assert store.memories() == other.memories() == before

    def test_an_export_neither_overwrites_nor_takes_away_what_was_added(self, store, tmp_path):
        name = store.add("Rent is 900", id="0b0e7c1e-6f0a-4c55-9d5e-3f1a2b4c5d6e")
        export_file(store, path := tmp_path / "out.jsonl")
        store.update(name, text="Rent is 950")
        with pytest.raises(ValueError, match="another source"):
            import_file(store, path)
        export_file(store, path)
        import_file(store, tmp_path)
        path.unlink()
        assert import_file(store, tmp_path, sync=True).removed == 0
        assert shown(store) == ["Rent is 950"]

    def test_an_export_whose_numbers_were_rounded_still_gives_its_memories(self, store, tmp_path):
        store.observe(chat(*CARD), session="s")
        export_file(store, path := tmp_path / "out.jsonl")
        write_lines(
            path, [json.loads(one, parse_int=float) for one in path.read_text().splitlines()]
        )
        summary = import_file(other := Retriever(embedder=False), path)
        assert (shown(other), sum(summary.warnings.values())) == (CARD, 4)

    def test_imports_at_once_store_each_item_once(self, shared, tmp_path):
        path = table(tmp_path / "t.csv", "text", *(f"Row {number}" for number in range(1500)))

        def work(_):
            with Retriever(store=shared, embedder=False) as own:
                summary = import_file(own, path)
                return summary.added, summary.added + summary.unchanged, own.count()

        Retriever(store=shared, embedder=False).close()
        with ThreadPoolExecutor(3) as pool:
            added, seen, held = zip(*pool.map(work, range(3)), strict=True)
        assert (sum(added), seen, held) == (1500, (1500,) * 3, (1500,) * 3)

    def test_a_csv_export_sends_no_control_character_to_a_terminal(self, store, tmp_path):
        store.add("one\x1b[2J\x9b\rtwo\nthree", speaker="\x07")
        export_file(store, tmp_path / "out.csv")
        written = (tmp_path / "out.csv").read_bytes().decode().replace("\r\n", "\n")
        assert "two\nthree" in written and not set(written) & set("\x1b\x9b\r\x07")


class TestFacts:
    def test_a_remembered_fact_outlasts_the_copy_that_was_known(self, store):
        store.add("I park in bay 4", expires_at=datetime.now(UTC) + timedelta(days=1))
        turn, _ = store.observe(chat("I live in Oslo"), session="s", facts=["Lives in Oslo"])
        parked, _ = store.remember("I park in bay 4"), store.remember("Lives in Oslo")
        store.delete(turn)
        assert shown(store) == ["I park in bay 4", "Lives in Oslo"]
        assert store.get(parked.id).expires_at is None

    def test_a_fact_that_is_true_again_is_the_latest(self, store):
        for city in ("Paris", "Rome", "Paris"):
            store.remember(f"I live in {city}")
        assert texts(store.memories(newest_first=True)) == ["I live in Paris", "I live in Rome"]

    @pytest.mark.parametrize(
        ("one", "other", "is_new"),
        [
            ("The code is xK9pQ2", "The code is Xk9Pq2", True),
            ("See youtu.be/abcd", "See youtu.be/ABCD", True),
            ("The key is ab12", "The key is AB12", True),
            ("Ann's well-known café, Oslo.", "ANN'S WELL-KNOWN CAFÉ,  oslo.", False),
        ],
    )
    def test_case_counts_in_a_code_but_not_in_a_word(self, store, one, other, is_new):
        store.remember(one)
        assert store.remember(other).is_new is is_new

    def test_facts_may_follow_their_turns_and_are_stored_once(self, store):
        turns = store.observe(chat(*CARD), session="s")
        [fact] = store.observe(chat(*CARD), session="s", facts=["Has a card"] * 3)
        assert store.get(fact).derived_from == tuple(turns)
        assert len(store.observe(chat(*CARD, "Bye"), session="s", facts=["has a card"])) == 1

    def test_what_supersedes_a_pin_is_pinned_unless_it_says_otherwise(self, store):
        old = store.add("No nuts", pinned=True)
        _, fact = store.observe(
            chat("Hi"), session="s", facts=[{"text": "No eggs", "supersedes": old}]
        )
        later = store.remember("No milk", supersedes=fact).id
        store.update(last := store.add("No fish"), supersedes=later)
        assert ids(store.pins()) == [last]
        store.add("Anything goes", supersedes=last, pinned=False)
        assert store.pins() == []

    def test_a_repeat_revives_no_superseded_fact_and_no_pin(self, store):
        paris = {"text": "Lives in Paris", "pinned": True}
        *_, fact = store.observe(chat(*CARD), session="s", facts=[paris])
        store.update(store.add("Lives in Rome", supersedes=fact), pinned=False)
        assert store.observe(chat(*CARD), session="s", facts=[paris]) == []
        assert not store.remember("Lives in Rome").is_new and store.pins() == []

    def test_a_fact_among_many_turns_rests_on_a_few_that_tell_it(self, store):
        said = [f"I once had a pet called rex{number}x" for number in range(400)]
        facts = [f"Had a pet, rex{number}x" for number in range(40)]
        names = store.observe(chat(*said), session="s", facts=facts)
        for turn, fact in zip(names, names[400:], strict=False):
            assert turn in (sources := store.get(fact).derived_from) and len(sources) <= 8
