# The one image that the operator, routers and shards all run. Both bases exist for amd64 and arm64.
ARG POSTGRES_VERSION=15
ARG NODE_VERSION=22

FROM node:${NODE_VERSION}-bookworm-slim AS nodejs

# The package has no native code, so it is built on the builder's own architecture.
FROM --platform=$BUILDPLATFORM node:${NODE_VERSION}-bookworm-slim AS build
WORKDIR /opt/tranche
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build \
  && npm prune --omit=dev --ignore-scripts \
  && chmod 755 dist/cli/main.js

FROM postgres:${POSTGRES_VERSION}-bookworm
COPY --from=nodejs /usr/local/bin/node /usr/local/bin/node
COPY --from=build /opt/tranche/package.json /opt/tranche/package.json
COPY --from=build /opt/tranche/node_modules /opt/tranche/node_modules
COPY --from=build /opt/tranche/dist /opt/tranche/dist
RUN ln -s /opt/tranche/dist/cli/main.js /usr/local/bin/tranche \
  && test "$(id -u postgres):$(id -g postgres)" = 999:999
ENV NODE_ENV=production
# The base's postgres user. Kubernetes can verify only a number as non-root, and initdb needs a passwd entry.
USER 999:999
RUN tranche --help > /dev/null
STOPSIGNAL SIGTERM
ENTRYPOINT ["tranche"]
CMD ["--help"]
