"""What a process with many watches takes: turns to scan, and connections."""

import threading
from collections import Counter
from contextlib import ExitStack

import psycopg

from monitor.history.database import CONNECTIONS, Database
from monitor.service.task import AT_A_TIME, FOR_A_HOST, SHARED, Turns
from tests.service.waiting import until


def test_slow_hosts_take_a_bounded_share_of_the_turns_and_hold_up_no_other_host():
    turns, started, answered = Turns(), [], threading.Event()

    def scan(host):
        turns.start(host, lambda: started.append(host) or host == "quick" or answered.wait())

    for host in ["slow", "slower", "slowest"] * 50:
        scan(host)
    scan("quick")
    until(lambda: len(started) == SHARED + 1)
    assert "quick" in started and max(Counter(started).values()) <= FOR_A_HOST
    for number in range(50):
        scan(f"host {number}")
    until(lambda: len(started) == AT_A_TIME + 1)
    assert (
        sum(thread.name.startswith("scan of") and "quick" not in thread.name for thread in threading.enumerate())
        == AT_A_TIME
    )
    answered.set()
    until(lambda: len(started) == 201)


def test_any_number_of_locks_take_one_connection_and_still_keep_threads_and_processes_apart(postgres):
    url = postgres.new_database()
    with Database(url) as database, Database(url) as rival:
        with ExitStack() as stack:
            assert all(stack.enter_context(database.lock(f"scan {number}")) for number in range(120))
            with psycopg.connect(url) as connection:
                query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                assert connection.execute(query).fetchone()[0] < CONNECTIONS
            for contender in (database, rival):
                with contender.lock("scan 7", wait=False) as held:
                    assert not held
        with rival.lock("scan 7", wait=False) as held:
            assert held


def test_locks_work_again_after_their_connection_is_lost(postgres):
    url = postgres.new_database()
    with Database(url) as database, database.lock("before"):
        with psycopg.connect(url) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
        with database.lock("after", wait=False) as held:
            assert held
