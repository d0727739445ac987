FROM python:3.11-slim AS build
RUN python -m venv /opt/monitor
COPY . /source
RUN /opt/monitor/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim
# For smoke tests: the sandbox, and the OpenMP runtime that some wheels expect of the host.
RUN apt-get update && apt-get install --yes --no-install-recommends bubblewrap libgomp1 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --home-dir /data --create-home monitor
COPY --from=build /opt/monitor /opt/monitor
# Unless the configuration names others, the SQLite database and the cache are kept under /data.
ENV PATH=/opt/monitor/bin:$PATH XDG_DATA_HOME=/data XDG_CACHE_HOME=/data/cache
VOLUME /data
# Mount the configuration as /config/monitor.toml.
WORKDIR /config
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s \
    CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]
ENTRYPOINT ["nightly-monitor"]
CMD ["serve", "--host", "0.0.0.0"]
