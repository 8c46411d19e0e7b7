# One image for the scheduler, the workers and the client, so that their versions agree.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE} AS runtime

ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# The image has no account of its own, so it runs as any user id. A new volume takes its mode from
# the folder that it is mounted on.
ENV HOME=/tmp USER=dask
RUN python3 -m venv /opt/venv && install --directory --mode 1777 /data

# For a build without a package index: `make cluster-wheels`, then PIP_NO_INDEX=1.
# The brackets make both folders optional.
ARG PIP_NO_INDEX=0
COPY constraints.txt buil[d]/wheel[s] /opt/wheels/
ENV PIP_FIND_LINKS=/opt/wheels PIP_CONSTRAINT=/opt/wheels/constraints.txt
RUN pip install --quiet "dask[dataframe]" distributed bokeh s3fs scikit-learn xgboost-cpu

COPY pyproject.toml README.md /app/
COPY dasksplit /app/dasksplit
RUN pip install --quiet /app && rm -r /app/dasksplit
COPY examples /app/examples/

USER 1000:1000
WORKDIR /data


FROM runtime AS test

USER root
ARG PIP_NO_INDEX=0
RUN pip install --quiet pytest pytest-timeout hypothesis
COPY tests /app/tests
ENV PYTHONPATH=/app
USER 1000:1000
