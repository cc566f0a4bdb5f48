"""What every kind of store must do. Each test runs on a folder and on MinIO."""

from concurrent.futures import ThreadPoolExecutor

from results.store.checkpoints import Checkpoints
from results.store.ledger import Ledger
from results.store.records import Look, RunRecord


class TestContract:
    def test_put_get_delete(self, store):
        assert (store.get("a/b"), store.list("a")) == (None, {})
        store.put("a/b", b"one")
        store.put("a/b", b"")
        assert store.get("a/b") == b""
        store.delete("a/b")
        store.delete("a/b")
        assert store.get("a/b") is None

    def test_listing_and_clearing_keep_to_their_folder(self, store):
        for name in ("a/1", "a/deep/2", "ab/3"):
            store.put(name, b"x")
        before = store.list("a")
        assert set(before) == {"a/1", "a/deep/2"}
        store.put("a/1", b"yy")
        assert [name for name, listed in store.list("a").items() if listed.token != before[name].token] == ["a/1"]
        assert store.list("a")["a/1"].size == 2
        store.put("top", b"x")
        assert set(store.list("")) == {"a/1", "a/deep/2", "ab/3", "top"}
        store.clear("a")
        assert (store.list("a"), list(store.list("ab"))) == ({}, ["ab/3"])

    def test_of_many_writers_one_wins_and_all_learn_who(self, store):
        with ThreadPoolExecutor(8) as pool:
            held = set(pool.map(lambda n: store.put_new("a/key", b"%d" % n), range(16)))
        assert held == {store.get("a/key")}

    def test_a_reader_never_sees_part_of_an_object(self, store):
        versions = [bytes([n]) * 2**20 for n in range(8)]
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(lambda: [store.put("a/big", data) for data in versions])
            while not writing.done():
                assert store.get("a/big") in (None, *versions)
        assert store.get("a/big") == versions[-1]

    def test_more_than_a_thousand_objects(self, store):
        names = {f"many/{n}" for n in range(1050)}
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda name: store.put(name, b""), names))
        assert set(store.list("many")) == names

    def test_a_record_is_never_overwritten(self, store):
        ledger = Ledger(store)
        ledger.check_access()
        first, second = (RunRecord(network="n", seed=0, map50_95=score) for score in (0.1, 0.9))
        assert ledger.add_run("s", first) == ledger.add_run("s", second) == first

    def test_checkpoints_fall_back_across_attempts_and_keep_two(self, store):
        first, second = Checkpoints(store, "key", "first"), Checkpoints(store, "key", "second")
        for step in (1, 2, 3):
            first.save(step, b"first %d" % step)
        assert list(Checkpoints(store, "key", "reader").newest_first()) == [b"first 3", b"first 2"]
        store.put(max(store.list("checkpoints")), b"firs")
        assert next(second.newest_first()) == b"first 2"
        second.save(4, b"second 4")
        assert list(first.newest_first()) == [b"second 4", b"first 2"]

    def test_deleting_checkpoints_spares_the_users_copy_of_one(self, store):
        checkpoints = Checkpoints(store, "key", "attempt")
        checkpoints.save(1, b"ours")
        store.put("checkpoints/key/attempt/best.safetensors", b"theirs")
        checkpoints.delete_all()
        assert list(store.list("checkpoints")) == ["checkpoints/key/attempt/best.safetensors"]

    def test_looks_that_are_added_at_once_get_a_number_each(self, store):
        ledger = Ledger(store)
        looks = [Look(candidate="c", seeds=seeds, metric="map50", split="t") for seeds in range(2, 8)]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda look: ledger.add_look("q", look), looks * 2))
        assert sorted(ledger.look_number("q", look) for look in looks) == [1, 2, 3, 4, 5, 6]
        assert len(store.list("looks")) == 6
