"""SIGHUP to the real program. test_together.py has a reload across a crash."""

import signal

from tests.bus.commands.group import continued
from tests.bus.site import by_key, fleet, scored, total
from tests.programs import eventually


def test_sighup_reaches_every_worker_and_a_wrong_config_is_refused(sites):
    site, first, second = sites(partitions=2), fleet(12, 50), fleet(12, 50, 50)
    (config := site.folder / "streamer.toml").write_text("")
    with site.process(f"--config={config}", workers=2) as process:

        def reload(text, answer, times=1):
            wanted = site.log.read_text().count(answer) + times
            config.write_text(text)
            process.send_signal(signal.SIGHUP)
            eventually(lambda: site.log.read_text().count(answer) >= wanted)

        site.send(first)
        eventually(lambda: all(total(process, "restore_progress", worker=n) == 1 for n in "01"))
        site.drain()
        reload("alpha = 7", "the old one stays. Wrong setting alpha")
        reload("stuck_after = 5\nalpha = 0.5", "A change of stuck_after needs a restart")
        assert total(process, "config_refused") == 2
        reload('publish = "all"', "The new settings are in force", times=2)
        eventually(lambda: total(process, "config_refused") == 0)
        # This setting needs other clients, so each worker joins the group anew.
        reload(f'publish = "all"\ndead_letter_topic = "{site.group}.other"', "group anew", times=2)
        site.send(second)
        site.send_lines(b"s0\tno event\n")
        site.drain()
        process.terminate()
        assert process.wait(60) == 0
    flagged = scored(first)
    expected = {key: flagged.get(key, []) + rest for key, rest in continued(first, second).items()}
    assert by_key(site.alerts()) == expected
    assert len(site.records(f"{site.group}.other")) == 1
