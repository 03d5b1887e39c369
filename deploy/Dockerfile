# From the repository's root: docker build -f deploy/Dockerfile -t btc-dask .
# BASE needs python3, 3.15 or later, with venv.
ARG BASE=python:3.15-slim-trixie

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY btc_dask btc_dask
RUN python3 -m venv /opt/btc-dask \
    && /opt/btc-dask/bin/pip install --quiet --constraint constraints.txt ".${EXTRAS}" \
    && /opt/btc-dask/bin/pip uninstall --quiet --yes pip \
    && cd /opt/btc-dask/lib/python3*/site-packages \
    && rm -rf pyarrow/include \
    && find llvmlite matplotlib mpl_toolkits numba pandas pyarrow scipy dask -type d -name tests -prune -exec rm -r {} +

FROM ${BASE}
COPY --from=build /opt/btc-dask /opt/btc-dask
# No kernel is compiled into the image: each machine compiles for its own CPU, into /tmp.
ENV PATH=/opt/btc-dask/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
VOLUME /tmp
WORKDIR /tmp
USER 65532:65532
ENTRYPOINT ["btc-dask"]
CMD ["--help"]
