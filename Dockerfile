ARG GO_IMAGE=docker.io/library/golang:1.26

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w ${VERSION:+-X main.version=$VERSION}" -o /out/maintd ./cmd/maintd \
    && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/maintd /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/empty /var/lib/maintd
COPY --from=build --chown=65532:65532 /out/empty /tmp
# The default state directory is then the volume, and the default config /etc/maintd/maintd.yaml.
ENV PATH=/usr/local/bin XDG_STATE_HOME=/var/lib
WORKDIR /etc/maintd
VOLUME /var/lib/maintd
USER 65532:65532
ENTRYPOINT ["maintd"]
CMD ["daemon"]
