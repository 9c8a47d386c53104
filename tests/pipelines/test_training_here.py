"""A network that is trained in the command's own process."""

import signal
import sys

import millsight
from cluster.rig import cli, finish, start, succeed, wait_for


def test_it_starts_no_ray(wear_dataset, tmp_path):
    call = f"millsight.train({str(wear_dataset)!r}, {str(tmp_path)!r}, arch='cca-cnn', epochs=1)"
    succeed(start([sys.executable, "-c", f"import sys, millsight; {call}; assert 'ray' not in sys.modules"]))


def test_after_ctrl_c_it_resumes_to_the_weights_of_an_unbroken_run(wear_dataset, tmp_path):
    (config := tmp_path / "millsight.yaml").write_text("training: {cca-cnn: {examples: 200, epochs: 30}}")
    broken, unbroken = (
        cli("train", wear_dataset, tmp_path / name, "--arch=cca-cnn", "--config", config) for name in "ab"
    )
    run = start(broken, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: any(tmp_path.rglob("checkpoint.safetensors")) or run.poll() is not None, "a checkpoint")
    run.send_signal(signal.SIGINT)
    printed, status = finish(run)
    assert status == 130, printed

    assert "Resuming from a checkpoint" in succeed(start(broken))
    succeed(start(unbroken))
    assert len({millsight.inspect(tmp_path / name).output.version for name in "ab"}) == 1
