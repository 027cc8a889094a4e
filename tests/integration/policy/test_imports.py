import subprocess
import sys


def test_the_client_starts_without_numpy():
    check = "import sys, replayforge.client; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
