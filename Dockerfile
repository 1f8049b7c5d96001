FROM python:3.11-slim AS build
WORKDIR /build
COPY requirements requirements
RUN python -m venv tools && tools/bin/pip install --no-deps -r requirements/build.txt
# These pins include the onnx and postgres extras.
RUN python -m venv --without-pip /opt/vermis \
    && tools/bin/pip --python /opt/vermis/bin/python install --no-deps -r requirements/serve.txt
COPY pyproject.toml README.md ./
COPY algorithms algorithms
COPY service service
RUN tools/bin/pip wheel --no-deps --no-build-isolation --wheel-dir dist . \
    && tools/bin/pip --python /opt/vermis/bin/python install --no-deps dist/*.whl

FROM python:3.11-slim
COPY --from=build /opt/vermis /opt/vermis
ENV PATH=/opt/vermis/bin:$PATH \
    VERMIS_HOST=0.0.0.0 \
    VERMIS_PORT=8000 \
    VERMIS_DATA_DIR=/data \
    VERMIS_CACHE_DIR=/var/cache/vermis
RUN install -d -o 10001 -g 10001 /data /var/cache/vermis
WORKDIR /data
USER 10001:10001
# The cache stays writable: on another kind of processor, the first start compiles again.
RUN python -c "import service.app, algorithms.numerics.builds; algorithms.numerics.builds.compile_all()"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=180s CMD python -c "import http.client, sys; \
c = http.client.HTTPConnection('127.0.0.1', $VERMIS_PORT); c.request('GET', '/readyz'); \
sys.exit(c.getresponse().status != 200)"
ENTRYPOINT ["vermis"]
CMD ["serve"]
