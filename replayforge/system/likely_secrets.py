"""Recognises the files and folders that usually hold a password, a token or a private key."""

import fnmatch
import re
from pathlib import Path

_NAMES = """
    .env .env.* *.env .envrc .netrc _netrc .npmrc .pypirc .git-credentials .htpasswd .*_history
    .aws .azure .boto .config .databrickscfg .docker .dockercfg .gsutil .kaggle .kube .s3cfg
    kubeconfig kubeconfig.y*ml *.kubeconfig kaggle.json rclone.conf .my.cnf .pgpass
    .terraform .terraformrc *.tfstate *.tfstate.* *.tfvars .*-token .token token.json
    .gnupg .ssh id_dsa* id_ecdsa* id_ed25519* id_rsa*
    *.jks *.kdbx *.key *.keystore *.keytab *.p12 *.pem *.pfx *.ppk
    .secrets .secrets.* secrets credentials client_secret*.json"""
_SETTINGS = r".*(credentials|secrets?)\.(cfg|conf|csv|ini|json|toml|txt|ya?ml)\Z"
_NAME = re.compile("|".join([*map(fnmatch.translate, _NAMES.split()), _SETTINGS]), re.IGNORECASE)
# A key file's first line, or a key inside another file, such as JSON.
_PRIVATE_KEY = re.compile(
    rb"\A\W*BEGIN [A-Z0-9 ]*PRIVATE KEY|PRIVATE KEY-----(\s|\\n)+[A-Za-z0-9+/]{40}"
)
_READ_BYTES = 4096


def is_likely_secret(path: Path) -> bool:
    """By its name, or by a private key near its start."""
    if _NAME.match(path.name):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_PRIVATE_KEY.search(file.read(_READ_BYTES)))
