ARG NODE_IMAGE=node:24-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
# Without --ignore-scripts, `prepare` would build: here with no sources yet, and below with no compiler.
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY api api
COPY internal internal
COPY src src
RUN npm run build -- --declaration false && chmod +x dist/src/cli/main.js
RUN npm ci --omit=dev --ignore-scripts
RUN mkdir bin && ln -s ../dist/src/cli/main.js bin/contractbus

FROM ${NODE_IMAGE}
WORKDIR /app
COPY LICENSE package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/bin bin
ENV NODE_ENV=production PATH=/app/bin:$PATH
# By number, so that the kubelet can tell that it is not root.
USER 1000:1000
EXPOSE 9464
ENTRYPOINT ["contractbus"]
CMD ["serve", "--http", ":9464"]
