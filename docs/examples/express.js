// The portal in an Express application: npm install express pg.  PGHOST and the like name the database.
"use strict";

const express = require("express");
const pg = require("pg");

const app = express();
const pool = new pg.Pool();

// Without a listener, the loss of an idle connection ends the process.
pool.on("error", (error) => console.error(error.message));

// Mount it before any other body parser, so that the body arrives as text.
app.use("/webhooks", express.text({ type: "*/*" }), async (request, response) => {
  const { rows: [answer] } = await pool.query("SELECT * FROM vector_portal($1, $2, $3, $4)",
    [request.method, request.url, request.headers, request.body]);
  response.status(answer.status).set(answer.headers).send(answer.body);
});

app.listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
