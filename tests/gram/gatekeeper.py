"""A real gatekeeper on a sandbox's head, with throwaway certificates."""

import os
import re
import shutil
import subprocess
import time

CONTACT = "head/jobmanager-grd"
# The head gets copies of these, so that the machine's own stay as they are.
PRIVATE = "/etc/globus /etc/grid-services /usr/share/perl5/Globus /var/lib/globus /var/log/globus"
_SET_UP = r"""
for folder in $PRIVATE; do
    mkdir -p "copies$folder"
    cp -a "$folder/." "copies$folder"
    mount --bind "copies$folder" "$folder"
done
chmod 1777 /var/lib/globus/gram_job_state /var/log/globus
mkdir certs
new='req -newkey rsa:2048 -nodes -subj'
openssl $new /O=T/CN=CA -x509 -keyout ca.key -out ca.pem
authority=certs/$(openssl x509 -in ca.pem -noout -hash)
cp ca.pem "$authority.0"
printf '%s\n' "access_id_CA X509 '/O=T/CN=CA'" 'pos_rights globus CA:sign' \
    "cond_subjects globus '\"/O=T/*\"'" >"$authority.signing_policy"
for name in head ada; do
    openssl $new /O=T/CN=$name -keyout $name.key |
        openssl x509 -req -CA ca.pem -CAkey ca.key -set_serial ${#name} -out $name.pem
done
chmod 600 ./*.key
chown ada ada.*
echo '"/O=T/CN=ada" ada' >gridmap
echo "-x509-cert-dir $PWD/certs" >>/etc/globus/globus-gram-job-manager.conf
"""


class Gatekeeper:
    """It ends with the sandbox."""

    def __init__(self, sandbox):
        assert shutil.which("globusrun"), "install Globus: make test-packages"
        self.sandbox, self.folder = sandbox, sandbox.root / "globus"
        self.home = sandbox.root / "home/ada"
        self.folder.mkdir()
        self.folder.chmod(0o755)
        self.as_root("sh", "-ec", _SET_UP, env={"PRIVATE": PRIVATE})
        options = (
            "-f -p 2119 -l {0}/gatekeeper.log -grid_services /etc/grid-services "
            "-gridmap {0}/gridmap -x509_cert_dir {0}/certs "
            "-x509_user_cert {0}/head.pem -x509_user_key {0}/head.key"
        )
        start = f"/usr/sbin/globus-gatekeeper {options.format(self.folder)} </dev/null >out 2>&1 &"
        self.as_root("env", "-i", f"PATH={os.defpath}", "setsid", "sh", "-c", start)
        self.client("grid-proxy-init", "-q")
        deadline = time.monotonic() + 60
        while not self.as_root("ss", "-Hltn", "sport = 2119").stdout:
            assert time.monotonic() < deadline, (self.folder / "out").read_text()
            time.sleep(0.05)

    def as_root(self, *command, **options):
        done = self.sandbox.run(command, cwd=self.folder, umask=0o022, timeout=120, **options)
        assert done.returncode == 0, done.stderr
        return done

    def client(self, *command, status=0):
        """Runs a command as the grid user ada, who has no SGE_* variables."""
        variables = {
            "PATH": os.defpath,
            "HOME": self.home,
            "LOGNAME": "ada",
            "X509_CERT_DIR": self.folder / "certs",
            "X509_USER_CERT": self.folder / "ada.pem",
            "X509_USER_KEY": self.folder / "ada.key",
            "X509_USER_PROXY": self.home / "proxy",
        }
        ada = ["setpriv", "--reuid=ada", "--regid=ada", "--clear-groups", "env", "-i"]
        argv = [*ada, *(f"{name}={value}" for name, value in variables.items())]
        done = self.sandbox.run(
            [*argv, "timeout", "150", *command], cwd=self.home, stdin=subprocess.DEVNULL
        )
        assert status in (None, done.returncode), (done.returncode, done.stdout, done.stderr)
        return done

    def run(self, rsl, status=0):
        """Runs a job to its end, with its output returned."""
        return self.client("globusrun", "-s", "-r", CONTACT, rsl, status=status)

    def start(self, rsl):
        """The new job's contact."""
        said = self.client("globusrun", "-F", "-r", CONTACT, rsl).stdout
        return re.search(r"https://\S+", said)[0]  # A change of state may be printed after it.

    def state(self, job):
        return self.client("globusrun", "-status", job, status=None).stdout.strip()
