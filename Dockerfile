FROM python:3.14-slim-trixie AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY train train
COPY models models
RUN python -m venv /opt/agelens \
    && /opt/agelens/bin/pip install --no-cache-dir --constraint constraints.txt .
# The default bundle is in the package. Any other is downloaded now, so that a container never has to.
ARG MODEL=default
RUN if [ "$MODEL" = default ]; \
    then ln -s /opt/agelens/lib/python3*/site-packages/agelens/models/default /opt/agelens/model; \
    else /opt/agelens/bin/pip install --no-cache-dir --constraint constraints.txt '.[large]' \
        && /opt/agelens/bin/agelens pull "$MODEL" --out /opt/agelens/model && chmod -R a+rX /opt/agelens/model; \
    fi

FROM python:3.14-slim-trixie
COPY --from=build /opt/agelens /opt/agelens
COPY --from=build /src/LICENSE /opt/agelens/LICENSE
# Workers share metrics and locks through TMPDIR; /dev/shm stays writable on a read-only file system.
ENV PATH=/opt/agelens/bin:$PATH \
    AGELENS_HOST=0.0.0.0 \
    AGELENS_PORT=8000 \
    AGELENS_MODEL=/opt/agelens/model \
    TMPDIR=/dev/shm \
    PYTHONDONTWRITEBYTECODE=1
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['AGELENS_PORT']), timeout=4); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["agelens"]
CMD ["serve"]
