# Any Debian-like image with Python 3.11 or later, its venv module, and CA certificates.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/replayforge UV_PYTHON=/opt/replayforge/bin/python
# The virtual environment keeps pip, for images that add packages to this one.
RUN python3 -m venv /opt/replayforge \
 && /opt/replayforge/bin/pip install --quiet --no-cache-dir --target /opt/uv "uv>=0.9,<1"
WORKDIR /src
COPY pyproject.toml uv.lock ./
# More of pyproject.toml's extras, such as "cuda" or "cuda atari".
ARG EXTRAS=""
RUN /opt/uv/bin/uv sync --locked --inexact --no-dev --no-install-project \
    $(printf -- '--extra %s ' postgres s3 ${EXTRAS})

# Replayforge gets its own layer, so that a change to it does not rebuild the dependencies' layer.
COPY . .
RUN /opt/uv/bin/uv pip install --no-cache --no-deps --prefix /opt/project .
# Include Valkey, which a controller without REPLAYFORGE_REDIS_URL would download at first use.
RUN server=$(XDG_CACHE_HOME=/opt/cache RATTLER_CACHE_DIR=/tmp/rattler /opt/replayforge/bin/python -B -c \
    'from replayforge.service.host.private_redis import find_server; print(find_server())') \
 && ln -s "$server" /opt/project/bin/valkey-server

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --user-group --create-home replayforge \
 && install --directory --owner replayforge --group replayforge --mode 700 /data
COPY --from=build --chown=10001:10001 /opt/replayforge /opt/replayforge
COPY --from=build /opt/cache/replayforge /opt/cache/replayforge
COPY --from=build --chown=10001:10001 /opt/project /opt/replayforge
WORKDIR /home/replayforge
COPY examples examples
# GKE mounts the GPU driver in a folder that the loader does not search.
ENV PATH=/opt/replayforge/bin:/usr/local/bin:/usr/bin:/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    REPLAYFORGE_DATA_DIR=/data
# The user is numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["replayforge"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
