openapi: 3.0.3
info:
  title: Forage's local API
  version: "1"
  license: {name: Apache-2.0}
  description: |
    A peer serves this over HTTP on the Unix socket forage.sock in its site's directory. The caller is the account that
    the kernel names for the connection, and the admin is root or the peer's own account. Later versions may add fields.
servers:
  - {url: "http://forage", description: Any host name will do on the socket.}

paths:
  /v1/peer:
    get:
      operationId: peer
      summary: Describe the peer and the caller
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Peer"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sites:
    get:
      operationId: sites
      summary: List the federation by name
      parameters:
        - {name: where, in: query, schema: {type: string}, description: "A CEL expression that a site must meet."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Site"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/nodes:
    get:
      operationId: nodes
      summary: List the site's own kinds of node, with their routes
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Nodes"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/nodes/detect:
    post:
      operationId: detectNodes
      summary: Read the batch system again, and bring the kinds of node in the config up to date. For the admin
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Nodes"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      operationId: status
      summary: Show the site's problems, queue and flows
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/health:
    get:
      operationId: health
      summary: Answer 200 if the site is healthy, and 503 with its problems if not
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/metrics:
    get:
      operationId: metrics
      summary: Give the metrics in Prometheus's format
      responses:
        "200":
          description: The metrics.
          content: {text/plain: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/usage:
    get:
      operationId: usage
      summary: Add up core-hours. Only the admin sees other users
      parameters:
        - {name: by, in: query, schema: {type: string, enum: [site, organisation, user], default: site}, description: "How to group them."}
        - {$ref: "#/components/parameters/since"}
        - {$ref: "#/components/parameters/until"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Usage"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/history:
    get:
      operationId: history
      summary: List the hours in which tasks ended, oldest first
      parameters:
        - {$ref: "#/components/parameters/since"}
        - {$ref: "#/components/parameters/until"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Period"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/signin:
    post:
      operationId: signIn
      summary: Make a link that signs the caller in to the dashboard, once
      parameters:
        - {name: allow, in: query, schema: {type: string}, description: "Further rights of the browser, like downloads,resize."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Link"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/previews:
    post:
      operationId: preview
      summary: Check a submission without its files, and store nothing
      requestBody: {$ref: "#/components/requestBodies/Submission"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs:
    post:
      operationId: submit
      summary: Store a job or a workflow durably
      requestBody: {$ref: "#/components/requestBodies/Submission"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: jobs
      summary: List a page of jobs, newest first
      parameters:
        - {name: owner, in: query, schema: {type: string}, description: "Only the admin may name another user."}
        - {name: state, in: query, schema: {type: string, enum: [waiting, running, succeeded, failed, cancelled]}, description: "Only jobs in this state."}
        - {name: search, in: query, schema: {type: string}, description: "Part of a name, or the start of an ID."}
        - {name: before, in: query, schema: {type: string}, description: "The last job of the page before."}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, default: 100}, description: "More than 1,000 gives 1,000."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Job"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}:
    get:
      operationId: job
      summary: Say where a job stands
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/details:
    get:
      operationId: details
      summary: Give a job with its spec, and about 1,000 attempts
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {name: from, in: query, schema: {type: integer, minimum: 0}, description: "The first task to list."}
        - {name: brief, in: query, schema: {type: boolean}, description: "Leave out the rows of the spec's table and its inputs' per_task, which grow with the job."}
        - {$ref: "#/components/parameters/task"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Details"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/why:
    get:
      operationId: why
      summary: Explain, site by site, why a job waits
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/progress:
    get:
      operationId: progress
      summary: Count a job's tasks by site
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Progress"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/wait:
    get:
      operationId: wait
      summary: Answer once the job has ended
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/failures:
    get:
      operationId: failures
      summary: Group the failed tasks by reason
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Failures"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/stats:
    get:
      operationId: stats
      summary: Sum up what the tasks have used, and suggest a request
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/tasks:
    get:
      operationId: tasks
      summary: List a page of tasks, filtered and sorted
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {name: state, in: query, schema: {type: string}, description: "Only tasks in this state."}
        - {name: site, in: query, schema: {type: string}, description: "Only tasks whose latest attempt is at this site."}
        - {name: failure, in: query, schema: {type: integer, minimum: 0}, description: "Only the tasks of the group of failures with this key."}
        - {name: sort, in: query, schema: {type: string}, description: "One of task, time, cpu, memory, disk, exit_code and attempts."}
        - {name: descending, in: query, schema: {type: boolean}, description: "Put the highest first."}
        - {name: after, in: query, schema: {type: string}, description: "The next of the page before."}
        - {name: limit, in: query, schema: {type: integer, minimum: 0}, description: "100 unless set. More than 1,000 gives 1,000."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/TaskPage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/cancel:
    post:
      operationId: cancel
      summary: End a job, unless it has ended
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {name: discard, in: query, schema: {type: boolean}, description: "Throw away the files of the tasks that are running."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/tasks/cancel:
    post:
      operationId: cancelTasks
      summary: End some tasks of a job
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {name: tasks, in: query, schema: {type: string}, description: "Their indexes, like 3,7-9."}
        - {name: discard, in: query, schema: {type: boolean}, description: "Throw away the files of the tasks that are running."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/retry:
    post:
      operationId: retry
      summary: Run again the tasks or steps that failed or were cancelled
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/repair:
    post:
      operationId: repair
      summary: Run chosen tasks again, or with other needs or files
      parameters:
        - {$ref: "#/components/parameters/id"}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Repair"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/update:
    post:
      operationId: update
      summary: Change a job for the tasks that have yet to start
      parameters:
        - {$ref: "#/components/parameters/id"}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Amendment"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Changed"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/hold:
    post:
      operationId: hold
      summary: Keep the waiting tasks from starting
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/release:
    post:
      operationId: release
      summary: Let a held job run
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/log:
    get:
      operationId: log
      summary: Read one output stream of one attempt
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
        - {$ref: "#/components/parameters/attempt"}
        - {$ref: "#/components/parameters/offset"}
        - {name: stream, in: query, schema: {type: integer, enum: [1, 2], default: 1}, description: "1 is standard output, and 2 standard error."}
        - {name: follow, in: query, schema: {type: boolean}, description: "Wait for the attempt to start, and go on until it ends."}
      responses:
        "200":
          description: The bytes. The headers Forage-Attempt and Forage-Site say whose. The trailer Forage-Rerun is true if another attempt follows, and Forage-Error says why the rest is missing.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/outputs:
    get:
      operationId: outputs
      summary: Read an attempt's outputs
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
        - {$ref: "#/components/parameters/attempt"}
        - {$ref: "#/components/parameters/offset"}
        - {$ref: "#/components/parameters/damaged"}
      responses:
        "200": {$ref: "#/components/responses/Content"}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/outputs/files:
    get:
      operationId: listOutputs
      summary: List the first 1,000 files of an attempt's outputs
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
        - {$ref: "#/components/parameters/attempt"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/OutputListing"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/outputs/file:
    get:
      operationId: outputFile
      summary: Read one file of an attempt's outputs, which does not mark them as fetched
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
        - {$ref: "#/components/parameters/attempt"}
        - {name: number, in: query, required: true, schema: {type: integer, minimum: 1}, description: "The file's number in the list."}
      responses:
        "200":
          description: Verified bytes. After a fault midway the connection is broken off.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/outputs/zip:
    get:
      operationId: outputsZip
      summary: Read an attempt's outputs as a ZIP archive, which does not mark them as fetched
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
        - {$ref: "#/components/parameters/attempt"}
      responses:
        "200":
          description: Verified bytes. After a fault midway the connection is broken off.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/bundle:
    get:
      operationId: bundle
      summary: Read the results of up to 128K of about 1,000 tasks, in about 2M at most, and mark none as fetched
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {name: from, in: query, schema: {type: integer, minimum: 0}, description: "The first task."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Bundle"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/fetched:
    post:
      operationId: markFetched
      summary: Mark the outputs of some tasks as fetched, so that the site need not keep them
      parameters:
        - {$ref: "#/components/parameters/id"}
      requestBody:
        description: The tasks' indexes.
        required: true
        content: {application/json: {schema: {type: array, maxItems: 1000, items: {type: integer}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/files:
    get:
      operationId: listFiles
      summary: List a folder of a running task
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
        - {$ref: "#/components/parameters/path"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Listing"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/file:
    get:
      operationId: readFile
      summary: Read a file of a running task
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
        - {$ref: "#/components/parameters/path"}
      responses:
        "200":
          description: As much as the file held when it was asked for.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/stream:
    post:
      operationId: stream
      summary: Turn the connection into a stream to a running task, for a command, its terminal or a port
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Stream"}}}
      responses:
        "101": {description: "The stream is open. Its frames are described in docs/api.md."}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/requeue:
    post:
      operationId: requeue
      summary: Stop a running task, and run it again once its files are home
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/signal:
    post:
      operationId: signal
      summary: Signal the processes of a running task
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
        - {name: signal, in: query, required: true, schema: {type: string}, description: "A name, like USR1."}
        - {name: to, in: query, schema: {type: string}, description: "Only the command, or only its steps: command or steps."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/RunningAttempt"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/running:
    get:
      operationId: awaitRunning
      summary: Answer once an attempt runs, or the task has ended
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
        - {name: after, in: query, schema: {type: integer, minimum: 0}, description: "Wait for an attempt with a higher number."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/RunningAttempt"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{id}/stdin:
    post:
      operationId: feed
      summary: Send part of the standard input of a running attempt whose job is fed
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/task"}
        - {name: attempt, in: query, required: true, schema: {type: integer, minimum: 0}, description: "The attempt that is running."}
        - {$ref: "#/components/parameters/offset"}
        - {name: end, in: query, schema: {type: boolean}, description: "Close the input after this part."}
      requestBody: {content: {application/octet-stream: {schema: {type: string, format: binary}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Fed"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/files/{cid}:
    put:
      operationId: upload
      summary: Store an input before its job is submitted
      parameters:
        - {name: cid, in: path, required: true, schema: {type: string}}
      requestBody: {$ref: "#/components/requestBodies/Content"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/data:
    get:
      operationId: listData
      summary: List the data that the caller has here or could name
      parameters:
        - {name: all, in: query, schema: {type: boolean}, description: "Every user's, for the admin."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Data"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/data/{ref}:
    get:
      operationId: data
      summary: Describe some data
      parameters:
        - {$ref: "#/components/parameters/ref"}
        - {name: replicas, in: query, schema: {type: boolean}, description: "Ask other sites for replicas too."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Data"}}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: putData
      summary: Store the content of a CID, and pin it for the caller
      parameters:
        - {$ref: "#/components/parameters/ref"}
        - {$ref: "#/components/parameters/name"}
        - {name: size, in: query, schema: {type: integer, minimum: 0}, description: "The bytes of the stream, so that room is made first."}
      requestBody: {$ref: "#/components/requestBodies/Content"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Data"}}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeData
      summary: Remove a name or the caller's pins, or give up outputs that were left
      parameters:
        - {$ref: "#/components/parameters/ref"}
        - {name: owner, in: query, schema: {type: string}, description: "Another user, for the admin."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Data"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/data/{ref}/content:
    get:
      operationId: content
      summary: Read some data, wherever it is
      parameters:
        - {$ref: "#/components/parameters/ref"}
        - {$ref: "#/components/parameters/offset"}
        - {$ref: "#/components/parameters/damaged"}
      responses:
        "200": {$ref: "#/components/responses/Content"}
        default: {$ref: "#/components/responses/Error"}
  /v1/data/{ref}/pin:
    post:
      operationId: pinData
      summary: Bring some data here, and keep it for the caller
      parameters:
        - {$ref: "#/components/parameters/ref"}
        - {$ref: "#/components/parameters/name"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Data"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/data/{ref}/shares/{with}:
    put:
      operationId: share
      summary: Let others read what the caller has pinned
      parameters:
        - {$ref: "#/components/parameters/ref"}
        - {$ref: "#/components/parameters/with"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Data"}}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: unshare
      summary: Withdraw a share
      parameters:
        - {$ref: "#/components/parameters/ref"}
        - {$ref: "#/components/parameters/with"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Data"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/ledger:
    get:
      operationId: ledger
      summary: List the tasks of many jobs, a page at a time
      parameters:
        - {name: job, in: query, schema: {type: array, items: {type: string}}, description: "Numbers like 57, or 57_3 for one task."}
        - {name: owner, in: query, schema: {type: array, items: {type: string}}}
        - {name: name, in: query, schema: {type: array, items: {type: string}}}
        - {name: ended_since, in: query, schema: {type: integer}, description: "Also list what has ended since then, in Unix milliseconds."}
        - {name: after, in: query, schema: {type: string}, description: "The next of an earlier page."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/LedgerPage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/own-task:
    get:
      operationId: ownTask
      summary: Tell a running task where its files are; every other caller is refused
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/OwnTask"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/secrets:
    get:
      operationId: secrets
      summary: Give a running task the secrets of its own job; every other caller is refused
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Secrets"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/mounts:
    get:
      operationId: mounts
      summary: List the caller's standing mounts, and what the site offers of its system
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Mounts"}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: addMount
      summary: Add a standing mount, or replace the one with its path
      parameters:
        - {name: path, in: query, required: true, schema: {type: string}, description: "Absolute, and with no link in it."}
        - {name: writable, in: query, schema: {type: boolean}, description: "Bring tasks' changes back."}
        - {name: site, in: query, schema: {type: array, items: {type: string}}, description: "The only sites that may read it."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Mounts"}}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeMount
      summary: Remove a standing mount
      parameters:
        - {name: path, in: query, required: true, schema: {type: string}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Mounts"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/checks:
    post:
      operationId: examine
      summary: Make the doctor's checks, all but the probe (admin)
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Examination"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/reload:
    post:
      operationId: reload
      summary: Read config.toml again (admin)
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Reloaded"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/drain:
    post:
      operationId: drain
      summary: Start no more tasks of other sites (admin)
      parameters:
        - {name: all, in: query, schema: {type: boolean}, description: "Nor any of this site's."}
        - {name: evict, in: query, schema: {type: boolean}, description: "Send other sites' running tasks back."}
        - {name: reason, in: query, schema: {type: string}, description: "What the owners are told."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Peer"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/resume:
    post:
      operationId: resume
      summary: End a drain (admin)
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Peer"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/reservations:
    post:
      operationId: reserve
      summary: Reserve room for a time to come, all of it or none
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ReservationRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Reservation"}}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: reservations
      summary: List reservations, the last to begin first
      parameters:
        - {name: all, in: query, schema: {type: boolean}, description: "Those that have ended too."}
        - {name: here, in: query, schema: {type: boolean}, description: "What this site has pledged instead (admin)."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Reservation"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/reservations/{reservation}/cancel:
    post:
      operationId: cancelReservation
      summary: Give a reservation up, or as the admin end this site's part of one
      parameters:
        - {name: reservation, in: path, required: true, schema: {type: string}, description: "The reservation's ID."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Reservation"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/guests:
    get:
      operationId: guests
      summary: List other sites' tasks here (admin)
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Guest"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/guests/kill:
    post:
      operationId: killGuest
      summary: End another site's task for good (admin)
      parameters:
        - {name: id, in: query, required: true, schema: {type: string}, description: "The guest's ID."}
        - {name: reason, in: query, schema: {type: string}, description: "What the owners are told."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Guest"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/bans:
    get:
      operationId: bans
      summary: List the bans (admin)
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Ban"}}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: ban
      summary: Refuse and evict the tasks of a site or user (admin)
      parameters:
        - {name: who, in: query, required: true, schema: {type: string}, description: "SITE or USER@SITE."}
        - {name: reason, in: query, schema: {type: string}, description: "What the owners are told."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Banned"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/bans/lift:
    post:
      operationId: unban
      summary: Lift a ban, and list the others (admin)
      parameters:
        - {name: who, in: query, required: true, schema: {type: string}, description: "SITE or USER@SITE."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Ban"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/budgets:
    get:
      operationId: budgets
      summary: List the budgets, and what is spent (admin)
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Budget"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/machines:
    get:
      operationId: machines
      summary: List the machines that may join the site (admin)
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Machine"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/members:
    get:
      operationId: members
      summary: List the members, with who invited each
      parameters:
        - {name: all, in: query, schema: {type: boolean}, description: "Former members too."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Membership"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/members/approve:
    post:
      operationId: approve
      summary: Let this site's jobs go to a member (admin)
      parameters:
        - {name: site, in: query, required: true, schema: {type: string}, description: "Its name or ID."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Membership"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/members/unapprove:
    post:
      operationId: unapprove
      summary: Take this site's tasks back from a member, and send it no more (admin)
      parameters:
        - {name: site, in: query, required: true, schema: {type: string}, description: "Its name or ID."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Membership"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/key:
    post:
      operationId: rotateKey
      summary: Give the site a new key, with which its peer then starts again (admin)
      parameters:
        - {name: workers, in: query, schema: {type: boolean}, description: "Replace the key that workers know too."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/NewKey"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/charter:
    get:
      operationId: charter
      summary: Name the founder and its quorum
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Charter"}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: amend
      summary: Work out or sign a change of founder or quorum (admin)
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Motion"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Amendment"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/revoke:
    post:
      operationId: revoke
      summary: End another site's membership (admin)
      parameters:
        - {name: site, in: query, required: true, schema: {type: string}, description: "Its name or ID."}
        - {$ref: "#/components/parameters/keep"}
        - {$ref: "#/components/parameters/keep_all"}
        - {$ref: "#/components/parameters/keep_none"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Departure"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/leave:
    post:
      operationId: leave
      summary: End this site's membership (admin)
      parameters:
        - {$ref: "#/components/parameters/keep"}
        - {$ref: "#/components/parameters/keep_all"}
        - {$ref: "#/components/parameters/keep_none"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Departure"}}}}
        default: {$ref: "#/components/responses/Error"}

components:
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}, description: "A job's ID, last for the caller's newest, or either with .NAME for a step."}
    ref: {name: ref, in: path, required: true, schema: {type: string}, description: "A CID or a name."}
    with: {name: with, in: path, required: true, schema: {type: string}, description: "SITE, USER@SITE or *."}
    task: {name: task, in: query, schema: {type: integer, minimum: 0}, description: "An index of the array."}
    attempt: {name: attempt, in: query, schema: {type: integer, minimum: 0}, description: "From 1. The default is the one that gave the result, or else the latest."}
    offset: {name: offset, in: query, schema: {type: integer, minimum: 0}, description: "The first byte."}
    damaged: {name: damaged, in: query, schema: {type: boolean}, description: "The block at the offset failed verification, so the site checks its copy."}
    path: {name: path, in: query, schema: {type: string}, description: "A relative path in the task's directory."}
    name: {name: name, in: query, schema: {type: string}, description: "A name for the data."}
    since: {name: since, in: query, schema: {type: integer, minimum: 0}, description: "Unix seconds, taken to the hour."}
    until: {name: until, in: query, schema: {type: integer, minimum: 0}, description: "Unix seconds. That hour and all later ones are left out."}
    keep: {name: keep, in: query, schema: {type: array, items: {type: string}}, description: "Invitees that stay members."}
    keep_all: {name: keep_all, in: query, schema: {type: boolean}, description: "All invitees stay."}
    keep_none: {name: keep_none, in: query, schema: {type: boolean}, description: "None does."}
  requestBodies:
    Submission:
      required: true
      content: {application/json: {schema: {$ref: "#/components/schemas/Submission"}}}
    Content:
      description: A file or folder as a CARv1 stream of its UnixFS blocks, in depth-first order.
      required: true
      content: {"application/vnd.ipld.car": {schema: {type: string, format: binary}}}
  responses:
    Content:
      description: A CARv1 stream in depth-first order, from the offset on. The headers Forage-Cid and Forage-Size describe all of it.
      content: {"application/vnd.ipld.car": {schema: {type: string, format: binary}}}
    Error:
      description: >-
        400 for a request that is wrong, 403 for one that is not the caller's to make, 404, 409 and 422 for one that cannot be done,
        413 and 429 past a limit, 502 if another site cannot be reached, 503 while the peer stops, and 507 while there is no room.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  # The rest is made from the Go types, whose names its descriptions use, by "go generate ./internal/tests/manual".
  schemas:
    Amendment:
      description: Amendment is what a Motion would do, as this site works it out, and how far it has come.
      type: object
      required: [founder, quorum, needed, members, removed, restored, missing, in_force, told, warnings]
      properties:
        founder:
          allOf: [{$ref: '#/components/schemas/Member'}]
        in_force:
          type: boolean
        members:
          description: Members are those afterwards.
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Member'}
        missing:
          description: Missing counts the signatures that are still needed.
          type: integer
        needed:
          description: Needed is how many of the quorum must sign. It is 0 until a quorum is fixed.
          type: integer
        proposal:
          description: Proposal is for the next site to sign, once this one has and while some are missing.
          type: string
        quorum:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Member'}
        removed:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Member'}
        restored:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Member'}
        told:
          description: Told counts the members that have confirmed it so far.
          type: integer
        warnings:
          type: array
          nullable: true
          items: {type: string}
    Attempt:
      description: Attempt is one binding of a task to a site.
      type: object
      required: [task, number, site, phase, final, exit_code, reason, bound_at, started_at, ended_at, asked, node, run_seconds, cpu_seconds, peak_memory_bytes, peak_disk_bytes]
      properties:
        asked:
          description: Asked is what it was given, which may differ from the job's present needs.
          allOf: [{$ref: '#/components/schemas/Needs'}]
        bound_at:
          type: string
          format: date-time
        cause:
          type: string
          enum: [evicted, job, recalled, site]
        changes:
          description: Changes is the CID of a file with the times, links and deletions of the outputs, and with what was written to mounts.
          type: string
        checkpoint:
          description: Checkpoint, on the last attempt of a task that has not succeeded, is the CID of the state that it would resume from.
          type: string
        cpu_seconds:
          type: number
        ended_at:
          description: EndedAt is when its command ended, even if its home heard of that only later.
          type: string
          format: date-time
          nullable: true
        exit_code:
          type: integer
          nullable: true
        final:
          description: Final marks the attempt that gave the task its result.
          type: boolean
        in_place:
          description: InPlace says that the task wrote to its submit folder itself, and Partial that Outputs may lack files that it made there.
          type: boolean
        last_line:
          type: string
        left:
          type: boolean
        node:
          description: Its worker has measured these, on the first node. They are 0 until it has ended, and from a site of the first release.
          type: string
        number:
          type: integer
        output_bytes:
          description: OutputBytes is the size of the outputs. Left says that they have stayed at the site that made them.
          type: integer
          format: int64
        outputs:
          description: a CID
          type: string
        partial:
          type: boolean
        passed_limit:
          description: Passed is the limit for which it was ended, if it was. LastLine is the end of the standard error of one that failed.
          type: string
          enum: [disk, memory, processes, time]
        peak_disk_bytes:
          type: integer
          format: int64
        peak_memory_bytes:
          type: integer
          format: int64
        phase:
          description: Phase is bound, staging, running, returning or ended.
          type: string
        reason:
          type: string
        run_seconds:
          type: number
        salvaged:
          description: Salvaged marks an attempt whose task was cancelled, and whose files come back all the same.
          type: boolean
        site:
          type: string
        started_at:
          type: string
          format: date-time
          nullable: true
        task:
          type: integer
        warnings:
          type: array
          items: {type: string}
    Ban:
      description: Ban keeps out the tasks of another site, or of one of its users.
      type: object
      required: [who, site_id, reason, since, by]
      properties:
        by:
          description: By is the admin's account.
          type: string
        reason:
          type: string
        since:
          type: string
          format: date-time
        site_id:
          type: string
        who:
          description: Who is a site's name, or user@site.
          type: string
    Banned:
      description: Banned is a ban that has just been made.
      type: object
      required: [who, site_id, reason, since, by, evicted]
      properties:
        by:
          description: By is the admin's account.
          type: string
        evicted:
          description: Evicted counts the tasks that it stops.
          type: integer
        reason:
          type: string
        since:
          type: string
          format: date-time
        site_id:
          type: string
        who:
          description: Who is a site's name, or user@site.
          type: string
    Budget:
      description: Budget is how far one of the site's budgets has been used in its present period.
      type: object
      required: [for, unit, per, hours, spent_hours, promised_hours, renews]
      properties:
        for:
          description: For is like "site north".
          type: string
        hours:
          type: number
        per:
          type: string
        promised_hours:
          description: Promised is what the running tasks would add, if each ran to its time limit.
          type: number
        renews:
          type: string
          format: date-time
        spent_hours:
          type: number
        unit:
          description: Unit is "core-hours" or "GPU-hours", and Per is "day", "week" or "month".
          type: string
    Bundle:
      description: Bundle has the small results of many tasks, which saves a request for each. Ask for any other result by itself.
      type: object
      required: [streams, next_task]
      properties:
        next_task:
          description: NextTask is the index from which another bundle may have more.
          type: integer
        streams:
          description: Streams has the Outputs and Changes of final attempts by CID, each as a CAR stream. Verify them.
          type: object
          additionalProperties: {type: string, format: byte}
    Changed:
      description: Changed is a job that has just been changed.
      type: object
      required: [id, number, name, owner, state, site, exit_code, reason, tasks, submitted_at, ended_at, kept_until, unfetched, held]
      properties:
        ended_at:
          type: string
          format: date-time
          nullable: true
        exit_code:
          type: integer
          nullable: true
        held:
          description: Held says that its owner or a restore has held the job, until Client.Release.
          type: boolean
        home:
          description: Home is set for a job that another site keeps for this one. Such a job has no Number.
          type: string
        id:
          type: string
        is_workflow:
          description: IsWorkflow says that Tasks counts steps. Each step is a job, and names its Workflow.
          type: boolean
        kept_until:
          description: KeptUntil is when a job that has ended is removed, with its logs and files.
          type: string
          format: date-time
          nullable: true
        name:
          type: string
        number:
          description: Number names the job as its ID does, at its home. It is also the job's SLURM_JOB_ID.
          type: integer
          format: int64
        owner:
          type: string
        reason:
          type: string
        returning:
          description: Returning counts the cancelled tasks whose files are still on their way. A list of jobs leaves it out.
          type: integer
        site:
          type: string
        state:
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
        submitted_at:
          type: string
          format: date-time
        tasks:
          allOf: [{$ref: '#/components/schemas/TaskCounts'}]
        unfetched:
          description: Unfetched says that some task has outputs that the owner has not fetched.
          type: boolean
        warning:
          description: Warning is the first warning that any of the job's results had. Details has them all.
          type: string
        warnings:
          type: array
          items: {type: string}
        workflow:
          type: string
    Charter:
      description: Charter says who has the founder's role, and which inviters can give it to another.
      type: object
      required: [founder, quorum, needed]
      properties:
        founder:
          allOf: [{$ref: '#/components/schemas/Member'}]
        needed:
          description: Needed is how many of the quorum must sign. It is 0 until a quorum is fixed.
          type: integer
        quorum:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Member'}
    Check:
      description: Check is one line of `forage doctor`.
      type: object
      required: [name, result, detail]
      properties:
        detail:
          description: Detail is what was found. After a warning or a failure, Fix is what to do.
          type: string
        fix:
          type: string
        name:
          type: string
        result:
          type: string
          enum: [failed, ok, skipped, warning]
    Checkpointing:
      description: Checkpointing is how a task's state is saved.
      type: object
      properties:
        every_ns:
          description: Every is how often the state goes home, if it has changed.
          type: integer
          format: int64
        grace_ns:
          type: integer
          format: int64
        path:
          description: Path is the file or folder, below the task's directory, in which it keeps its state.
          type: string
        signal:
          description: Signal, like "USR1", warns the task that it will be stopped after Grace.
          type: string
    Data:
      description: Data is a file or folder, named by its content.
      type: object
      required: [cid, name, size_bytes, here]
      properties:
        arrived_bytes:
          type: integer
          format: int64
        cid:
          type: string
        here:
          description: Here says that this site has a copy. While a copy is on its way, Arrived counts the bytes that have come.
          type: boolean
        job:
          description: Job and Site say whose outputs were left, and where.
          type: string
        kind:
          type: string
          enum: [left, pinned, set, shared]
        name:
          type: string
        owner:
          type: string
        replicas:
          type: array
          items: {$ref: '#/components/schemas/Replica'}
        shared_with:
          description: SharedWith lists who else may read the data, each as SITE, USER@SITE or *.
          type: array
          items: {type: string}
        site:
          type: string
        size_bytes:
          description: Size is the length of the data's CAR stream, which is a little more than the size of its files.
          type: integer
          format: int64
        warnings:
          type: array
          items: {type: string}
    Departure:
      description: Departure is what came of Revoke or Leave.
      type: object
      required: [name, id, undecided, kept, removed, told]
      properties:
        id:
          type: string
        kept:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Member'}
        name:
          type: string
        removed:
          description: Removed are the other sites that are no longer members.
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Member'}
        told:
          description: Told counts the members that have confirmed the departure so far.
          type: integer
        undecided:
          description: Undecided lists the sites that the departing site has invited, if Keep did not say what becomes of them. In that case nothing has changed.
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Member'}
    Destination:
      description: Destination is a place on a server to which the home writes outputs, as the job's owner. What goes there does not go to the job's folder.
      type: object
      properties:
        access:
          description: Access names the entry of the submission's secret values that has the credentials, as JSON.
          type: string
        endpoint:
          description: Endpoint is the URL of the S3 service. Without one it is Amazon's.
          type: string
        path:
          description: Path is the output that goes there. Without one, all outputs go below the URL that have no destination of their own.
          type: string
        url:
          description: URL begins with https://, http:// or s3://, and has neither a login nor a query. It and Path may hold placeholders.
          type: string
    Details:
      description: Details is a job with its spec and a page of its history.
      type: object
      required: [id, number, name, owner, state, site, exit_code, reason, tasks, submitted_at, ended_at, kept_until, unfetched, held, spec, attempts, events]
      properties:
        attempts:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Attempt'}
        ended_at:
          type: string
          format: date-time
          nullable: true
        events:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Event'}
        exit_code:
          type: integer
          nullable: true
        held:
          description: Held says that its owner or a restore has held the job, until Client.Release.
          type: boolean
        home:
          description: Home is set for a job that another site keeps for this one. Such a job has no Number.
          type: string
        id:
          type: string
        is_workflow:
          description: IsWorkflow says that Tasks counts steps. Each step is a job, and names its Workflow.
          type: boolean
        kept_until:
          description: KeptUntil is when a job that has ended is removed, with its logs and files.
          type: string
          format: date-time
          nullable: true
        name:
          type: string
        next_task:
          description: NextTask is set if there may be another page. It is the index of the task with which that page begins.
          type: integer
        number:
          description: Number names the job as its ID does, at its home. It is also the job's SLURM_JOB_ID.
          type: integer
          format: int64
        owner:
          type: string
        reason:
          type: string
        returning:
          description: Returning counts the cancelled tasks whose files are still on their way. A list of jobs leaves it out.
          type: integer
        site:
          type: string
        spec:
          allOf: [{$ref: '#/components/schemas/Spec'}]
        state:
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
        steps:
          description: Steps are those of a workflow, each after those that it awaits.
          type: array
          items: {$ref: '#/components/schemas/Step'}
        submitted_at:
          type: string
          format: date-time
        tasks:
          allOf: [{$ref: '#/components/schemas/TaskCounts'}]
        unfetched:
          description: Unfetched says that some task has outputs that the owner has not fetched.
          type: boolean
        warning:
          description: Warning is the first warning that any of the job's results had. Details has them all.
          type: string
        workflow:
          type: string
    Entry:
      description: Entry is one file, folder or link in a Listing.
      type: object
      required: [name, kind, size_bytes, modified_at]
      properties:
        kind:
          description: Kind is file, folder, link or other.
          type: string
        modified_at:
          type: string
          format: date-time
        name:
          type: string
        size_bytes:
          type: integer
          format: int64
    Error:
      description: Error is the body of every response that is not a success.
      type: object
      required: [code, error]
      properties:
        code:
          description: Code names the kind of failure, for programs. A peer from before there were codes leaves it empty.
          type: string
          enum: [attempt_over, awaits_failure, bad_host, bad_job, bad_request, bad_upload, cache_full, cannot_change, cannot_retry, data_damaged, data_in_use, data_set, disk_full, duplicate_job, forbidden, home_away, internal, keeps_too_much, no_dashboard, no_outputs, no_site_fits, no_such_data, no_such_job, no_such_reservation, no_such_route, no_such_share, no_such_site, no_such_task, not_admin, not_amended, not_for_tasks, not_member, not_reloaded, not_reserved, not_revoked, not_running, not_signed_in, outputs_gone, site_unreachable, still_stopping, stopping, store_unreadable, task_refused, too_large, too_many_connections, too_many_jobs, unhealthy, upload_expired]
        earliest:
          description: Earliest, with CodeNotReserved, is the first time at which the reservation could begin, if there is one.
          type: string
          format: date-time
        error:
          description: Message says what failed and what to do, for people. Its wording may change.
          type: string
    Event:
      description: Event is one line of a job's history, timed by its home's clock.
      type: object
      required: [time, event]
      properties:
        attempt:
          type: integer
        detail:
          type: string
        event:
          description: Event is submitted, a phase of an attempt, or the job's final state.
          type: string
        site:
          type: string
        task:
          type: integer
        time:
          type: string
          format: date-time
    Examination:
      description: Examination is what a peer finds when it checks its site.
      type: object
      required: [checks, key_file, batch_kinds]
      properties:
        batch_kinds:
          description: BatchKinds are the kinds of node whose workers the batch system starts.
          type: array
          nullable: true
          items: {type: string}
        checks:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Check'}
        key_file:
          description: KeyFile is the path of the site's key, which a confined task must fail to read.
          type: string
    Explanation:
      description: Explanation says why a job waits. If no task waits for a slot, Sites lists only the sites at which a task is delayed.
      type: object
      required: [id, number, name, owner, state, site, exit_code, reason, tasks, submitted_at, ended_at, kept_until, unfetched, held, sites]
      properties:
        ended_at:
          type: string
          format: date-time
          nullable: true
        estimated_start:
          description: EstimatedStart is when its next task may start. It is set only where that can be foreseen.
          type: string
          format: date-time
        exit_code:
          type: integer
          nullable: true
        held:
          description: Held says that its owner or a restore has held the job, until Client.Release.
          type: boolean
        home:
          description: Home is set for a job that another site keeps for this one. Such a job has no Number.
          type: string
        id:
          type: string
        is_workflow:
          description: IsWorkflow says that Tasks counts steps. Each step is a job, and names its Workflow.
          type: boolean
        kept_until:
          description: KeptUntil is when a job that has ended is removed, with its logs and files.
          type: string
          format: date-time
          nullable: true
        name:
          type: string
        number:
          description: Number names the job as its ID does, at its home. It is also the job's SLURM_JOB_ID.
          type: integer
          format: int64
        owner:
          type: string
        place:
          description: Place is set while tasks wait for a slot.
          allOf: [{$ref: '#/components/schemas/Place'}]
        reason:
          type: string
        returning:
          description: Returning counts the cancelled tasks whose files are still on their way. A list of jobs leaves it out.
          type: integer
        site:
          type: string
        sites:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Verdict'}
        state:
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
        submitted_at:
          type: string
          format: date-time
        tasks:
          allOf: [{$ref: '#/components/schemas/TaskCounts'}]
        unfetched:
          description: Unfetched says that some task has outputs that the owner has not fetched.
          type: boolean
        warning:
          description: Warning is the first warning that any of the job's results had. Details has them all.
          type: string
        workflow:
          type: string
    Failure:
      description: Failure is a group of failed tasks. Its texts are those of its first task.
      type: object
      required: [key, count, tasks, unlisted, exit_code, reason, last_line, first]
      properties:
        count:
          type: integer
        exit_code:
          type: integer
          nullable: true
        first:
          description: First is the result of its first task.
          allOf: [{$ref: '#/components/schemas/Attempt'}]
        key:
          description: Key chooses the group in a TaskFilter.
          type: integer
          format: int64
        last_line:
          type: string
        passed_limit:
          type: string
          enum: [disk, memory, processes, time]
        reason:
          type: string
        step:
          description: Step is the ID of the step that the tasks belong to, and StepName its name, if the job is a workflow.
          type: string
        step_name:
          type: string
        tasks:
          description: Tasks are the indexes, like "3,7-9". A large, scattered group lists only its first ones, and counts the rest in Unlisted.
          type: string
        unlisted:
          type: integer
    Failures:
      description: Failures is a job with its failed tasks, in groups that have failed alike.
      type: object
      required: [id, number, name, owner, state, site, exit_code, reason, tasks, submitted_at, ended_at, kept_until, unfetched, held, groups, other_tasks]
      properties:
        ended_at:
          type: string
          format: date-time
          nullable: true
        exit_code:
          type: integer
          nullable: true
        groups:
          description: Groups has the largest first. OtherTasks counts the failed tasks that are in none of them.
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Failure'}
        held:
          description: Held says that its owner or a restore has held the job, until Client.Release.
          type: boolean
        home:
          description: Home is set for a job that another site keeps for this one. Such a job has no Number.
          type: string
        id:
          type: string
        is_workflow:
          description: IsWorkflow says that Tasks counts steps. Each step is a job, and names its Workflow.
          type: boolean
        kept_until:
          description: KeptUntil is when a job that has ended is removed, with its logs and files.
          type: string
          format: date-time
          nullable: true
        name:
          type: string
        number:
          description: Number names the job as its ID does, at its home. It is also the job's SLURM_JOB_ID.
          type: integer
          format: int64
        other_tasks:
          type: integer
        owner:
          type: string
        reason:
          type: string
        returning:
          description: Returning counts the cancelled tasks whose files are still on their way. A list of jobs leaves it out.
          type: integer
        site:
          type: string
        state:
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
        submitted_at:
          type: string
          format: date-time
        tasks:
          allOf: [{$ref: '#/components/schemas/TaskCounts'}]
        unfetched:
          description: Unfetched says that some task has outputs that the owner has not fetched.
          type: boolean
        warning:
          description: Warning is the first warning that any of the job's results had. Details has them all.
          type: string
        workflow:
          type: string
    Fed:
      description: Fed says how much standard input an attempt has taken in all, and whether it takes no more.
      type: object
      required: [taken_bytes, closed]
      properties:
        closed:
          type: boolean
        taken_bytes:
          type: integer
          format: int64
    Flow:
      description: Flow is the work between this site and another.
      type: object
      required: [site, id, lent_tasks, borrowed_tasks, tickets_here, tickets_there, lent_ended, borrowed_ended]
      properties:
        borrowed_ended:
          type: integer
        borrowed_tasks:
          type: integer
        id:
          type: string
        lent_ended:
          description: LentEnded and BorrowedEnded count the attempts that have ended since the peer started.
          type: integer
        lent_tasks:
          description: Lent counts the other site's tasks that run here. Borrowed counts this site's tasks that run there.
          type: integer
        site:
          type: string
        tickets_here:
          description: TicketsHere counts the other site's requests for slots here. TicketsThere counts this site's requests there.
          type: integer
        tickets_there:
          type: integer
    Guest:
      description: Guest is a task of another site that has a slot here.
      type: object
      required: [id, owner, job, task, name, command, state, node, since, cores, gpus, memory_bytes, time_limit_seconds, use]
      properties:
        batch_job:
          description: BatchJob is the batch system's ID of the pilot that runs it.
          type: string
        command:
          description: cut short if it is long
          type: array
          nullable: true
          items: {type: string}
        cores:
          description: Cores, GPUs and Memory are what it was given, on all of its nodes.
          type: integer
        gpus:
          type: integer
        id:
          description: ID names this attempt at this site, here and in the audit log.
          type: string
        job:
          description: Job and Task are what the owner knows it by.
          type: string
        memory_bytes:
          type: integer
          format: int64
        name:
          type: string
        node:
          type: string
        owner:
          description: Owner is user@site.
          type: string
        since:
          type: string
          format: date-time
        state:
          description: State is staging, running, returning or stopping.
          type: string
        task:
          type: integer
        time_limit_seconds:
          type: number
        use:
          description: Use is null unless the task runs, and its worker has answered in time.
          allOf: [{$ref: '#/components/schemas/GuestUse'}]
          nullable: true
    GuestUse:
      description: GuestUse is what a guest has used so far, on its first node.
      type: object
      required: [cpu_seconds, peak_memory_bytes, pids]
      properties:
        cpu_seconds:
          type: number
        peak_memory_bytes:
          type: integer
          format: int64
        pids:
          description: PIDs are its first processes, as the node numbers them.
          type: array
          nullable: true
          items: {type: integer}
    Health:
      description: Health is the answer of a healthy site. Any other answers with an Error.
      type: object
      required: [healthy]
      properties:
        healthy:
          type: boolean
    Input:
      description: Input is a file or folder that is put at Path, below the task's directory, before it starts.
      type: object
      properties:
        away:
          type: boolean
        cid:
          description: CID names the content. In a submission it may instead be a name that the owner has given the content.
          type: string
        from:
          description: 'From takes the place of both CID and PerTask: the content is the outputs of that job.'
          type: string
        layout:
          type: string
          enum: ["", flat, same-task]
        part:
          description: Part marks one of the inputs that together are the submit folder. They may share a Path.
          type: boolean
        path:
          type: string
        per_task:
          description: PerTask takes the place of CID when each task has its own content, in the array's order.
          type: array
          items: {type: string}
        role:
          type: string
          enum: [image, "", program, script]
        shared:
          description: Shared marks stored data. ReturnChanged does not bring back what a task changes in it.
          type: boolean
        size_bytes:
          description: The home sets Size and Away. Size is that of the content, or of the largest in PerTask, or 0 if it is unknown. Away says that the home has no copy of the content.
          type: integer
          format: int64
        source:
          description: Source is the submitter's own path for the content, which may hold placeholders, and Role how it was read. They serve only to read it again, and never leave the home.
          type: string
        url:
          description: URL says where the submitter has fetched the content, without any secret. An image's has its digest. It is only shown.
          type: string
    Job:
      description: Job is the present state of a job. For an array, Site, ExitCode and Reason are those of the first task that failed, or else of the latest task.
      type: object
      required: [id, number, name, owner, state, site, exit_code, reason, tasks, submitted_at, ended_at, kept_until, unfetched, held]
      properties:
        ended_at:
          type: string
          format: date-time
          nullable: true
        exit_code:
          type: integer
          nullable: true
        held:
          description: Held says that its owner or a restore has held the job, until Client.Release.
          type: boolean
        home:
          description: Home is set for a job that another site keeps for this one. Such a job has no Number.
          type: string
        id:
          type: string
        is_workflow:
          description: IsWorkflow says that Tasks counts steps. Each step is a job, and names its Workflow.
          type: boolean
        kept_until:
          description: KeptUntil is when a job that has ended is removed, with its logs and files.
          type: string
          format: date-time
          nullable: true
        name:
          type: string
        number:
          description: Number names the job as its ID does, at its home. It is also the job's SLURM_JOB_ID.
          type: integer
          format: int64
        owner:
          type: string
        reason:
          type: string
        returning:
          description: Returning counts the cancelled tasks whose files are still on their way. A list of jobs leaves it out.
          type: integer
        site:
          type: string
        state:
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
        submitted_at:
          type: string
          format: date-time
        tasks:
          allOf: [{$ref: '#/components/schemas/TaskCounts'}]
        unfetched:
          description: Unfetched says that some task has outputs that the owner has not fetched.
          type: boolean
        warning:
          description: Warning is the first warning that any of the job's results had. Details has them all.
          type: string
        workflow:
          type: string
    JobAmendment:
      description: Amendment changes a job that has been submitted. It reaches the tasks that have yet to start. A field that is nil leaves that part of the job as it is.
      type: object
      properties:
        at_once:
          type: integer
        begin_at_ms:
          type: integer
          format: int64
        cores:
          type: integer
        disk_bytes:
          type: integer
          format: int64
        gpu_memory_bytes:
          type: integer
          format: int64
        gpu_type:
          type: string
        gpus:
          type: integer
        max_memory_bytes:
          type: integer
          format: int64
        memory_bytes:
          type: integer
          format: int64
        name:
          type: string
        priority:
          type: integer
        rank:
          type: string
        retries:
          type: integer
        route:
          allOf: [{$ref: '#/components/schemas/JobRoute'}]
        sites:
          type: array
          items: {type: string}
        time_ns:
          type: integer
          format: int64
    JobRoute:
      description: Route is one way to ask a batch system for nodes. A field that is empty is left to the site, or to the batch system.
      type: object
      properties:
        account:
          description: Account is what the batch system charges. It is not a local account.
          type: string
        partition:
          description: Partition is a partition or queue. In a job it may be several, with commas between them.
          type: string
        qos:
          type: string
    Kind:
      description: Kind describes nodes that are alike. The resources are those of each node.
      type: object
      required: [name, cores, memory_bytes, disk_bytes, gpus, nodes, max_time_seconds, attributes]
      properties:
        attributes:
          description: Attributes are texts, numbers, truth values or lists of texts.
          type: object
          additionalProperties: {}
        capabilities:
          description: Capabilities name what the nodes can do for another site's task, such as mounts and fuse.
          type: array
          items: {type: string}
        cores:
          type: integer
        disk_bytes:
          type: integer
          format: int64
        gpus:
          type: integer
        max_time_seconds:
          description: 0 for no limit
          type: number
        memory_bytes:
          type: integer
          format: int64
        name:
          type: string
        nodes:
          type: integer
        uncounted_cores:
          description: 'UncountedCores add nothing to the site''s total: another kind has the same nodes, or the site uses only so many at once.'
          type: integer
    LedgerJob:
      description: LedgerJob is a job with its chosen tasks. The steps of a workflow are listed as jobs, and the workflow is not.
      type: object
      required: [id, number, name, owner, state, site, exit_code, reason, tasks, submitted_at, ended_at, kept_until, unfetched, held, spec, rows]
      properties:
        awaiting:
          description: Awaiting says that another job must end before this one can start.
          type: boolean
        ended_at:
          type: string
          format: date-time
          nullable: true
        exit_code:
          type: integer
          nullable: true
        held:
          description: Held says that its owner or a restore has held the job, until Client.Release.
          type: boolean
        home:
          description: Home is set for a job that another site keeps for this one. Such a job has no Number.
          type: string
        id:
          type: string
        is_workflow:
          description: IsWorkflow says that Tasks counts steps. Each step is a job, and names its Workflow.
          type: boolean
        kept_until:
          description: KeptUntil is when a job that has ended is removed, with its logs and files.
          type: string
          format: date-time
          nullable: true
        name:
          type: string
        number:
          description: Number names the job as its ID does, at its home. It is also the job's SLURM_JOB_ID.
          type: integer
          format: int64
        owner:
          type: string
        reason:
          type: string
        returning:
          description: Returning counts the cancelled tasks whose files are still on their way. A list of jobs leaves it out.
          type: integer
        rows:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/LedgerRow'}
        site:
          type: string
        spec:
          description: Spec lacks the job's variables, and all that it takes along.
          allOf: [{$ref: '#/components/schemas/Spec'}]
        state:
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
        submitted_at:
          type: string
          format: date-time
        tasks:
          allOf: [{$ref: '#/components/schemas/TaskCounts'}]
        unfetched:
          description: Unfetched says that some task has outputs that the owner has not fetched.
          type: boolean
        warning:
          description: Warning is the first warning that any of the job's results had. Details has them all.
          type: string
        workflow:
          type: string
    LedgerPage:
      description: LedgerPage is a part of the ledger. A job with many tasks may have an entry on several pages.
      type: object
      required: [jobs]
      properties:
        jobs:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/LedgerJob'}
        next:
          description: Next, if set, asks for the next page.
          type: string
    LedgerRow:
      description: LedgerRow is one task, or several that have had no attempt.
      type: object
      required: [state]
      properties:
        attempt:
          description: Attempt is the one that gave the task its result, or else the latest.
          allOf: [{$ref: '#/components/schemas/Attempt'}]
        indexes:
          description: Indexes is empty for a job that is no array.
          type: array
          items: {$ref: '#/components/schemas/Range'}
        state:
          description: State is running from a task's first start until its files are home, even while it waits to run again.
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
    Link:
      description: Link leads to the dashboard. It works once, and signs in whoever opens it first.
      type: object
      required: [url, expires_at]
      properties:
        allows:
          description: Allows are the further rights of the browser that opens it.
          type: array
          items: {type: string, enum: [admin, downloads, resize]}
        expires_at:
          type: string
          format: date-time
        url:
          type: string
    Listing:
      description: Listing is a folder of a running task.
      type: object
      required: [entries, total]
      properties:
        entries:
          description: Entries are in order of name. A large folder has more entries than are listed, and Total counts them all.
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Entry'}
        total:
          type: integer
          format: int64
    Machine:
      description: Machine is one that may join the site with a token.
      type: object
      required: [name, fleet, kind, state]
      properties:
        fleet:
          description: Fleet is empty for a machine that has a token of its own.
          type: string
        kind:
          description: Kind is empty while it is offline.
          type: string
        name:
          type: string
        state:
          description: State is "lending", "in use" by its owner, or "offline".
          type: string
    Member:
      description: Member names a site.
      type: object
      required: [name, id]
      properties:
        id:
          type: string
        name:
          type: string
    Membership:
      description: Membership is how a site has come to be a member, and what this site makes of it.
      type: object
      required: [name, id, key, self, role, in_quorum, invited_by, joined_at, version, approved]
      properties:
        approved:
          description: Approved says that this site's jobs and files may go there. Otherwise NotApproved says why.
          type: boolean
        id:
          description: ID stays the same when the site replaces its Key.
          type: string
        in_quorum:
          type: boolean
        invited_by:
          description: InvitedBy is empty for the first founder, and for a site that has replaced its key since its inviter went.
          type: string
        joined_at:
          description: JoinedAt is by the inviter's clock. If that has not said, it is when this site first heard of the member.
          type: string
          format: date-time
        key:
          type: string
        name:
          type: string
        not_approved:
          type: string
        role:
          description: Role is "founder", "inviter", "member" or "former".
          type: string
        self:
          type: boolean
        version:
          description: Version is that of the site's program. It is "first release" for one that sends none, and empty until the site is heard.
          type: string
    Motion:
      description: Motion asks for a change of the charter. Sites are given by name or ID. Set one of HandOverTo, Quorum, Replace and Proposal.
      type: object
      properties:
        hand_over_to:
          type: string
        needed:
          description: Needed goes with Quorum. 0 means more than half.
          type: integer
        proposal:
          description: Proposal is from another site's Amendment.
          type: string
        quorum:
          type: array
          items: {type: string}
        remove:
          description: Remove are sites that the old founder has invited, and that do not stay.
          type: array
          items: {type: string}
        replace:
          description: Replace is a founder whose key is lost or stolen.
          type: string
        restore:
          description: Restore are sites that the old founder has revoked, and that come back.
          type: array
          items: {type: string}
        restore_all:
          type: boolean
        sign:
          description: Sign adds this site's signature. Without it nothing changes.
          type: boolean
        with:
          description: With goes with Replace, and is the new founder.
          type: string
    Mount:
      description: Mount is a file or folder of the home that a task sees at the same path, wherever it runs.
      type: object
      properties:
        copy:
          description: Copy, if set, is the CID of the input that holds it as it was at submit. The home does not serve it then.
          type: string
        inode:
          description: Inode tells a node of the home whether what it has at Path is this, or only has the same name.
          type: string
        kind:
          type: string
          enum: ["", environment, folder, system]
        omit:
          description: Omit has patterns, as in a .dockerignore, for what a task does not see of it.
          type: array
          items: {type: string}
        path:
          description: Path is absolute, and has no link in it.
          type: string
        sites:
          description: Sites, if given, are the only lenders that may read it.
          type: array
          items: {type: string}
        size_bytes:
          description: Size is what it held at submit, if that is little enough to copy. With 0 it can only be read on demand.
          type: integer
          format: int64
        writable:
          description: Writable brings the task's changes back.
          type: boolean
    Mounts:
      description: Mounts says what the caller's jobs can take along from this site.
      type: object
      required: [standing]
      properties:
        not_served:
          description: NotServed, if set, says why the site cannot read the caller's files. Mounts must then be copied at submit.
          type: string
        standing:
          description: Standing are the mounts that the caller has allowed for all of their scripts. A task gets those of its own job.
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Mount'}
        system:
          description: System is set if the site's admin offers its system.
          allOf: [{$ref: '#/components/schemas/System'}]
    Needs:
      description: 'Needs is what one task asks for: Resources on each of Nodes nodes, for at most Time.'
      type: object
      required: [cores, memory_bytes, disk_bytes, gpus, nodes, time_ns]
      properties:
        cores:
          type: integer
        disk_bytes:
          type: integer
          format: int64
        gpus:
          type: integer
        memory_bytes:
          type: integer
          format: int64
        nodes:
          type: integer
        time_ns:
          type: integer
          format: int64
    NewKey:
      description: NewKey says that a site has replaced its key. Its peer then starts again by itself.
      type: object
      required: [name, id, key, warnings]
      properties:
        id:
          type: string
        key:
          type: string
        name:
          type: string
        warnings:
          type: array
          nullable: true
          items: {type: string}
    Nodes:
      description: Nodes is what the site itself has to run tasks on.
      type: object
      required: [kinds, notes]
      properties:
        kinds:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/OwnKind'}
        notes:
          description: Notes say where the batch system differs from the config. After a detection they say what has changed.
          type: array
          nullable: true
          items: {type: string}
    Notify:
      description: Notify asks for one message when a job ends.
      type: object
      properties:
        email:
          description: Email is where it goes. Without one it goes to the owner, at the site's domain.
          type: string
        on_failure:
          description: send it only if the job does not succeed
          type: boolean
    Origin:
      description: Origin describes the folder that a script was submitted from.
      type: object
      properties:
        folder:
          description: Folder is where a task's directory appears, wherever that is possible. Inode is as in a Mount.
          type: string
        in_place_at_home:
          description: InPlaceAtHome lets a task at home run in Folder itself, as it would under a batch system.
          type: boolean
        inode:
          type: string
        linked:
          description: Linked are the links in Folder that lead out of it, and were taken along as the files or folders that they name.
          type: array
          items: {type: string}
        needs_paths:
          description: NeedsPaths says that the script relies on the home's paths, and NeedsTimes that it compares the times of files.
          type: boolean
        needs_times:
          type: boolean
        program:
          description: Program, if set, runs the script's own file in Folder, since the script looks for other files beside itself.
          type: array
          items: {type: string}
    OutputFile:
      description: OutputFile is one file of an attempt's outputs.
      type: object
      required: [number, path, size_bytes]
      properties:
        number:
          description: Number counts from 1. It chooses the file, since JSON cannot carry every path.
          type: integer
        path:
          type: string
        size_bytes:
          type: integer
          format: int64
    OutputListing:
      description: OutputListing is the first files of an attempt's outputs. More says that there are others.
      type: object
      required: [files, more]
      properties:
        files:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/OutputFile'}
        more:
          type: boolean
    OwnKind:
      description: OwnKind is one of the site's own kinds of node. The resources are those of each node.
      type: object
      required: [name, cores, memory_bytes, disk_bytes, gpus, nodes, free_cores, routes]
      properties:
        cores:
          type: integer
        disk_bytes:
          type: integer
          format: int64
        features:
          type: array
          items: {type: string}
        free_cores:
          description: FreeCores are idle on all of the nodes together.
          type: integer
        gpu_memory_bytes:
          description: GPUMemory is that of each GPU, if it is known.
          type: integer
          format: int64
        gpu_model:
          type: string
        gpus:
          type: integer
        hosts:
          description: Hosts lists the nodes of a batch system, like "c[1-16]". It is empty for a machine that has a standing worker.
          type: string
        memory_bytes:
          type: integer
          format: int64
        name:
          type: string
        nodes:
          type: integer
        routes:
          description: Routes lead to a batch system's nodes, in the order in which they are tried.
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Route'}
    OwnTask:
      description: OwnTask is what a running task can learn of itself, in order to submit jobs that work in its folder.
      type: object
      required: [job, number, task, directory]
      properties:
        changed:
          description: Changed are the mounts to which the task has written more than its logs. The home gets that only when the task ends.
          type: array
          items: {type: string}
        copy:
          type: boolean
        directory:
          description: Directory is the task's directory, as the task knows it.
          type: string
        folder:
          description: Folder is where the home writes all that the task changes in its directory, or is empty if it does not.
          type: string
        in_place:
          description: InPlace says that this is the owner's own folder, and Copy that it is the task's alone. Otherwise it is a mount.
          type: boolean
        job:
          type: string
        number:
          type: integer
          format: int64
        task:
          type: integer
    Peer:
      description: Peer describes the peer, and the caller as the peer sees them.
      type: object
      required: [name, id, federation, user, admin]
      properties:
        admin:
          type: boolean
        cache_limit_bytes:
          description: CacheLimit is the size of the site's file cache. No upload can be larger.
          type: integer
          format: int64
        default_home:
          description: DefaultHome, if set, is the site that `forage submit` leaves jobs with unless it is told otherwise.
          type: string
        federation:
          type: string
        id:
          type: string
        name:
          type: string
        not_lending:
          description: NotLending, if set, says why the site starts no other site's task just now.
          type: string
        not_member:
          description: NotMember, if set, says why the site is no longer a member.
          type: string
        user:
          type: string
        warning:
          description: Warning, if set, tells the caller of outputs that will soon be removed unread, or of a reservation that lacks cores.
          type: string
    Period:
      description: Period is the core-hours of the tasks that ended in one stretch of time.
      type: object
      required: [start, tasks, lent_core_hours, borrowed_core_hours, own_core_hours, lent_gpu_hours, borrowed_gpu_hours, own_gpu_hours, evicted_core_hours, evicted_elsewhere_core_hours, evicted_gpu_hours, idle_core_hours, idle_gpu_hours, allocated_core_hours, allocated_gpu_hours]
      properties:
        allocated_core_hours:
          description: 'Allocated is all that was held at this site: lent, own, evicted and idle. A batch system''s accounting shows the same.'
          type: number
        allocated_gpu_hours:
          type: number
        borrowed_core_hours:
          type: number
        borrowed_gpu_hours:
          type: number
        evicted_core_hours:
          description: Evicted is the work that this site threw away, by an eviction or a failure. EvictedElsewhere is what other sites threw away of this one's.
          type: number
        evicted_elsewhere_core_hours:
          type: number
        evicted_gpu_hours:
          type: number
        idle_core_hours:
          description: Idle is what this site's batch jobs held and no task used.
          type: number
        idle_gpu_hours:
          type: number
        lent_core_hours:
          type: number
        lent_gpu_hours:
          type: number
        own_core_hours:
          type: number
        own_gpu_hours:
          type: number
        start:
          type: string
          format: date-time
        tasks:
          type: integer
    Place:
      description: Place is where a job stands in its home's queue.
      type: object
      required: [position, tasks_ahead, others_tasks]
      properties:
        others_tasks:
          description: OthersTasks are the waiting tasks of the home's other users, who take turns with the owner.
          type: integer
        position:
          description: Position counts from 1, among the owner's jobs that wait for a slot. TasksAhead are those of the jobs before it.
          type: integer
        tasks_ahead:
          type: integer
    Preview:
      description: Preview is what would become of a submission.
      type: object
      required: [spec, sites, warnings]
      properties:
        sites:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Verdict'}
        spec:
          description: with the site's defaults
          allOf: [{$ref: '#/components/schemas/Spec'}]
        steps:
          description: Steps are those of a workflow, in the order given. Only the first few have Sites.
          type: array
          items: {$ref: '#/components/schemas/Preview'}
        warnings:
          type: array
          nullable: true
          items: {type: string}
    Program:
      description: Program is what runs on one operating system and architecture, as Go names them.
      type: object
      properties:
        arch:
          type: string
        os:
          type: string
        path:
          type: string
    Progress:
      description: Progress is a job, with a count of its tasks at each site. The sites are in order of name.
      type: object
      required: [id, number, name, owner, state, site, exit_code, reason, tasks, submitted_at, ended_at, kept_until, unfetched, held, sites]
      properties:
        ended_at:
          type: string
          format: date-time
          nullable: true
        exit_code:
          type: integer
          nullable: true
        held:
          description: Held says that its owner or a restore has held the job, until Client.Release.
          type: boolean
        home:
          description: Home is set for a job that another site keeps for this one. Such a job has no Number.
          type: string
        id:
          type: string
        is_workflow:
          description: IsWorkflow says that Tasks counts steps. Each step is a job, and names its Workflow.
          type: boolean
        kept_until:
          description: KeptUntil is when a job that has ended is removed, with its logs and files.
          type: string
          format: date-time
          nullable: true
        name:
          type: string
        number:
          description: Number names the job as its ID does, at its home. It is also the job's SLURM_JOB_ID.
          type: integer
          format: int64
        owner:
          type: string
        reason:
          type: string
        returning:
          description: Returning counts the cancelled tasks whose files are still on their way. A list of jobs leaves it out.
          type: integer
        site:
          type: string
        sites:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/SitePart'}
        state:
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
        submitted_at:
          type: string
          format: date-time
        tasks:
          allOf: [{$ref: '#/components/schemas/TaskCounts'}]
        unfetched:
          description: Unfetched says that some task has outputs that the owner has not fetched.
          type: boolean
        warning:
          description: Warning is the first warning that any of the job's results had. Details has them all.
          type: string
        workflow:
          type: string
    Range:
      description: Range is the indexes First, First+Step, ... up to Last.
      type: object
      properties:
        first:
          type: integer
        last:
          type: integer
        step:
          type: integer
    Receipt:
      description: Receipt says that a job is durably stored.
      type: object
      required: [id, number, warnings]
      properties:
        id:
          type: string
        number:
          type: integer
          format: int64
        warnings:
          type: array
          nullable: true
          items: {type: string}
    Refresh:
      description: Refresh replaces the files that a job took from its submitter with those files as they are now.
      type: object
      properties:
        copied_at_ms:
          description: CopiedAt is when the files were read, in Unix milliseconds.
          type: integer
          format: int64
        inputs:
          description: Inputs take the place of all those that are Refreshable.
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Input'}
        linked:
          description: Linked takes the place of the Origin's.
          type: array
          items: {type: string}
    Reloaded:
      description: Reloaded says that the peer has taken up its config.
      type: object
      required: [warnings]
      properties:
        warnings:
          type: array
          nullable: true
          items: {type: string}
    Repair:
      description: Repair says which tasks are to run again, and how.
      type: object
      properties:
        cores:
          type: integer
        disk_bytes:
          type: integer
          format: int64
        memory_bytes:
          type: integer
          format: int64
        refresh:
          description: Refresh applies to all the tasks that start from now on. Its inputs must have been uploaded.
          allOf: [{$ref: '#/components/schemas/Refresh'}]
        tasks:
          description: Tasks, if set, are the indexes of the only ones, like "3,7-9".
          type: string
        time_ns:
          type: integer
          format: int64
    Replica:
      description: Replica is a site from which the caller could have some data.
      type: object
      required: [site]
      properties:
        kept_until:
          description: KeptUntil is set for outputs that were left there.
          type: string
          format: date-time
        site:
          type: string
    Reservation:
      description: Reservation is room that sites have pledged to a user.
      type: object
      required: [id, owner, state, cores, memory_bytes, disk_bytes, gpus, begins_at, ends_at, parts, missing_cores, notes]
      properties:
        begins_at:
          type: string
          format: date-time
        cores:
          type: integer
        disk_bytes:
          type: integer
          format: int64
        ends_at:
          type: string
          format: date-time
        gpus:
          type: integer
        id:
          type: string
        memory_bytes:
          type: integer
          format: int64
        missing_cores:
          description: MissingCores were pledged by a site that has been lost, and have not been replaced.
          type: integer
        notes:
          description: Notes tell of lost sites and of their replacements, the oldest first.
          type: array
          nullable: true
          items: {type: string}
        owner:
          type: string
        parts:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/ReservationPart'}
        state:
          type: string
    ReservationPart:
      description: ReservationPart is what one site has pledged.
      type: object
      required: [site, cores, task_cores, best_effort, silent]
      properties:
        best_effort:
          description: BestEffort says that the site's batch system is asked early, and does not promise the time.
          type: boolean
        cores:
          type: integer
        silent:
          description: Silent says that the site does not answer.
          type: boolean
        site:
          type: string
        task_cores:
          description: TaskCores are the most that one task can have there.
          type: integer
    ReservationRequest:
      description: ReservationRequest asks for room at a time to come. Cores, Memory, Disk and GPUs are those of the whole reservation.
      type: object
      required: [cores, at, seconds]
      properties:
        at:
          type: string
          format: date-time
        cores:
          type: integer
        disk_bytes:
          type: integer
          format: int64
        gpu_type:
          type: string
        gpus:
          type: integer
        memory_bytes:
          description: Memory is the site's default for each core if it is 0.
          type: integer
          format: int64
        require:
          type: string
        seconds:
          type: number
        sites:
          description: Sites, if given, are the only ones that may have a part of it.
          type: array
          items: {type: string}
        task_cores:
          description: TaskCores are never split over machines. With 0 that is one core, or as many as go with each GPU.
          type: integer
    Resize:
      description: Resize gives tasks other needs. A field that is 0 leaves that need as it is.
      type: object
      properties:
        cores:
          type: integer
        disk_bytes:
          type: integer
          format: int64
        memory_bytes:
          type: integer
          format: int64
        time_ns:
          type: integer
          format: int64
    Route:
      description: Route is one way to ask the batch system for a kind of node.
      type: object
      required: [guests, max_time_seconds, whole_nodes]
      properties:
        account:
          description: Account is what the batch system charges. It is not a local account.
          type: string
        guests:
          description: Guests says that the route is for other sites' tasks. Otherwise it is for the site's own users.
          type: boolean
        max_time_seconds:
          description: 0 for no limit
          type: number
        min_nodes:
          description: MinNodes, if set, is the fewest nodes that a job must have.
          type: integer
        partition:
          description: Partition is a partition or queue. In a job it may be several, with commas between them.
          type: string
        qos:
          type: string
        whole_nodes:
          description: WholeNodes says that each batch job is allocated all of its nodes.
          type: boolean
    RunningAttempt:
      description: RunningAttempt names a running attempt. Attempt is 0 if the task has ended.
      type: object
      required: [task, attempt, site]
      properties:
        attempt:
          type: integer
        site:
          type: string
        task:
          type: integer
    Secrets:
      description: Secrets are the values of a task's secrets, by name.
      type: object
      required: [values]
      properties:
        values:
          type: object
          additionalProperties: {type: string}
    SetAside:
      description: SetAside is a machine that its site does not use for now.
      type: object
      required: [machine, failures, reason, one_user, trial_at, gone]
      properties:
        failures:
          description: Failures counts those in a row, and Reason is that of the last.
          type: integer
        gone:
          description: Gone says that its worker has ended, so that it is tried only if a new one connects.
          type: boolean
        machine:
          type: string
        one_user:
          description: OneUser says that only one user's tasks have failed there, so that it stays open to all others.
          type: boolean
        reason:
          type: string
        trial_at:
          description: TrialAt is from when it is tried again with one task.
          type: string
          format: date-time
    Site:
      description: Site is a member of the federation, as of its last summary.
      type: object
      required: [name, id, self, online, lending, cores, free_cores, backlog, age_seconds, kinds]
      properties:
        age_seconds:
          description: AgeSeconds is null for a site that has not been heard since the peer started.
          type: number
          nullable: true
        avoided:
          description: Avoided, if set, says why the caller's tasks are kept from the site.
          type: string
        backlog:
          description: Backlog is the cores that the site's own waiting tasks ask for.
          type: integer
        cores:
          type: integer
        free_cores:
          description: 0 while it is offline
          type: integer
        id:
          type: string
        idle:
          description: Idle is known only of this site. It says that the site has no job, ticket, offer, attempt or loan.
          type: boolean
        kinds:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Kind'}
        lending:
          type: boolean
        likely_free_seconds:
          description: LikelyFreeSeconds is set if all free cores are on workstations. Some will probably stay free for at least so long.
          type: number
        name:
          type: string
        not_approved:
          description: NotApproved, if set, says why this site's jobs do not go there.
          type: string
        not_member:
          description: NotMember is set for this site alone, and says why it is no longer a member.
          type: string
        online:
          type: boolean
        self:
          type: boolean
    SitePart:
      description: SitePart counts the tasks of a job, or of a workflow's steps, at one site.
      type: object
      required: [site, running, succeeded, failed]
      properties:
        failed:
          type: integer
        running:
          type: integer
        site:
          type: string
        succeeded:
          type: integer
    Spec:
      description: Spec is what a user submits.
      type: object
      required: [command, cores, memory_bytes, disk_bytes, gpus, nodes, time_ns]
      properties:
        after:
          description: After are jobs that must succeed first. The jobs that an input is From must do so too.
          type: array
          items: {type: string}
        after_any:
          description: AfterAny are jobs that must end first, however they do. AfterFailure are jobs that must fail or be cancelled first.
          type: array
          items: {type: string}
        after_failure:
          type: array
          items: {type: string}
        all_memory:
          type: boolean
        allow_data:
          description: AllowData are names of the owner's data, or glob patterns, that a task at another site may read.
          type: array
          items: {type: string}
        append_logs:
          description: AppendLogs adds to the files of Stdout and Stderr, where they would otherwise be written anew.
          type: boolean
        array:
          type: array
          items: {$ref: '#/components/schemas/Range'}
        at_once:
          description: AtOnce, if set, is the most tasks that may run at a time.
          type: integer
        begin_at_ms:
          description: BeginAt, if set, is the earliest start of a task, in Unix milliseconds on the home's clock.
          type: integer
          format: int64
        checkpoint:
          description: Checkpoint, if set, says how tasks save their state. Time is then that of all attempts together, and a task may run at a site whose time limit is shorter.
          allOf: [{$ref: '#/components/schemas/Checkpointing'}]
        command:
          type: array
          nullable: true
          items: {type: string}
        comment:
          description: Comment is the owner's own note.
          type: string
        confined:
          description: Confined treats the task as another site's even at home. The home sets it for a job that a task at another site has submitted.
          type: boolean
        copied_at_ms:
          description: CopiedAt is when the submitter began to read Folder, in Unix milliseconds, if that was before the job was accepted. No result replaces a file that has changed since.
          type: integer
          format: int64
        cores:
          type: integer
        destinations:
          description: Destinations are the URLs to which the outputs of all tasks are written unasked.
          type: array
          items: {$ref: '#/components/schemas/Destination'}
        dialect:
          description: Dialect names the batch system whose variables and commands the task expects.
          type: string
          enum: [gridengine, htcondor, pbs, slurm]
        disk_bytes:
          type: integer
          format: int64
        env:
          description: KEY=VALUE
          type: array
          items: {type: string}
        fed:
          description: Fed keeps standard input open for what the owner sends while the task runs.
          type: boolean
        fills_retry:
          description: FillsRetry has RetryPlaceholder filled in the command and the environment.
          type: boolean
        final_exit_code:
          description: FinalExitCode, if set, fails a task at once, even if it has Retries left.
          type: integer
        folder:
          description: Folder, if set, is the absolute path at home to which the outputs of all tasks are delivered unasked.
          type: string
        gpu_memory_bytes:
          description: GPUMemory is the least bytes of each GPU.
          type: integer
          format: int64
        gpu_type:
          description: GPUType is a model, like "a100", or a slice of one, like "1g.5gb". Each site may spell it differently.
          type: string
        gpus:
          type: integer
        hold:
          description: Hold submits the job on hold, so that it waits for its owner to release it.
          type: boolean
        home_env:
          description: HomeEnv are variables that make sense only in the home's system, such as those that say which modules are loaded.
          type: array
          items: {type: string}
        home_folder:
          description: HomeFolder is the owner's HOME. At a lender it is empty but for the mounts in it, and for Startup.
          type: string
        image:
          description: Image is the Path of the input that is the container to run in.
          type: string
        in_parents_folder:
          description: InParentsFolder lets a job that a task submits have that task's Folder. Otherwise it has none.
          type: boolean
        in_place:
          description: InPlace runs the tasks at home, in Folder itself.
          type: boolean
        inputs:
          type: array
          items: {$ref: '#/components/schemas/Input'}
        kept_for:
          description: KeptFor is the ID of the site whose user has submitted the job, if that is not its home. The home sets it.
          type: string
        leave_over_bytes:
          description: LeaveOver, if set, leaves a task's outputs at its lender if they take so many bytes or more.
          type: integer
          format: int64
        max_memory_bytes:
          description: MaxMemory, if set, lets a task that runs out of memory run again with more, up to so many bytes.
          type: integer
          format: int64
        memory_bytes:
          type: integer
          format: int64
        mounts:
          type: array
          items: {$ref: '#/components/schemas/Mount'}
        name:
          type: string
        no_rerun:
          description: NoRerun fails a task that may have started, where it would otherwise run again.
          type: boolean
        no_rerun_in_place:
          description: NoRerunInPlace is like NoRerun, but only for an attempt that may have worked in the owner's own folder.
          type: boolean
        nodes:
          type: integer
        notify:
          allOf: [{$ref: '#/components/schemas/Notify'}]
        ntasks:
          description: NTasks is the number of MPI ranks on all of a task's nodes; 0 means one for each core.
          type: integer
        origin:
          description: Origin is set for a script, which takes its submit folder along.
          allOf: [{$ref: '#/components/schemas/Origin'}]
        output_bytes:
          description: OutputBytes is the room that a lender must have for one task's outputs.
          type: integer
          format: int64
        outputs:
          description: Outputs are paths or glob patterns below the task's directory.
          type: array
          items: {type: string}
        parent:
          description: Parent is the job whose task submitted this one. The home sets it.
          type: string
        pauses:
          description: 'Pauses lets the job''s one task end with a Pause. The jobs that the task submits then belong to it: they may deliver to its folder, and are cancelled when it ends in any other way. The pausing jobs of one workflow take turns.'
          type: boolean
        port:
          description: Port, if set, is the one on which each task listens for the others. It needs Together.
          type: integer
        priority:
          description: Priority orders one owner's waiting jobs; higher goes first.
          type: integer
        programs:
          description: Programs take the place of the command's first word on their platforms.
          type: array
          items: {$ref: '#/components/schemas/Program'}
        prologue:
          description: Prologue has the site's prologue run first, which makes `module` work.
          type: boolean
        rank:
          type: string
        reach:
          description: Reach are ports of the home's loopback, which the task finds at the same ports of its own.
          type: array
          items: {type: integer}
        refreshed_at_ms:
          description: RefreshedAt is the CopiedAt of the last Refresh. The home sets it.
          type: integer
          format: int64
        require:
          description: Require and Rank are CEL expressions over a site's attributes.
          type: string
        reservation:
          description: Reservation, if set, is the one in which the tasks run. The home clears it when that ends before the job does.
          type: string
        retries:
          description: Retries is how often a task that fails by itself runs again.
          type: integer
        return_changed:
          description: ReturnChanged adds to the outputs every file that the task has made or changed.
          type: boolean
        route:
          description: Route is the partition, account and QOS for tasks that run in the home's own batch system.
          allOf: [{$ref: '#/components/schemas/JobRoute'}]
        secrets:
          description: Secrets name the variables whose values a task gets from its home as it starts.
          type: array
          items: {type: string}
        sites:
          description: Sites, if given, are the only ones that may run the job.
          type: array
          items: {type: string}
        starts_containers:
          description: StartsContainers says that the command runs Apptainer by itself.
          type: boolean
        startup:
          description: Startup, if set, stands in for the owner's ~/.bashrc at a lender.
          type: string
        stderr:
          type: string
        stdin:
          description: Stdin is a file below the task's directory. Stdout and Stderr are files there that get a copy of the logs and come back as outputs; they may be the same.
          type: string
        stdout:
          type: string
        symlinks:
          description: Symlinks are the links of the home by which the job reaches its mounts and its folder.
          type: array
          items: {$ref: '#/components/schemas/Symlink'}
        system:
          description: System chooses whose operating system and modules a task runs in. If it is empty, SystemNeeds decide.
          type: string
          enum: [home, lender]
        system_needs:
          allOf: [{$ref: '#/components/schemas/SystemNeeds'}]
        system_offer:
          description: Offer is the home's system, if the job may use it. The home sets it.
          allOf: [{$ref: '#/components/schemas/SystemOffer'}]
        table:
          description: Table gives each task of a sweep its own values.
          allOf: [{$ref: '#/components/schemas/Table'}]
        terminal:
          description: Terminal, if set, runs the command on a terminal of that size, to which its owner can attach. All its output is then standard output.
          allOf: [{$ref: '#/components/schemas/Terminal'}]
        time_ns:
          type: integer
          format: int64
        time_signal:
          allOf: [{$ref: '#/components/schemas/TimeSignal'}]
        together:
          type: boolean
        warnings:
          description: Warnings are those that the submitter has not been shown.
          type: array
          items: {type: string}
        whole_node:
          description: WholeNode has the home raise Cores to those of a node, and GPUs too unless they are 0. AllMemory does so for Memory.
          type: boolean
        work_dir:
          description: WorkDir is the folder below the task's directory in which the command starts.
          type: string
    Spread:
      description: Spread sums up one measure, over the Count tasks that have it.
      type: object
      required: [count, least, mean, most]
      properties:
        count:
          type: integer
        least:
          type: number
        mean:
          type: number
        most:
          type: number
    Stats:
      description: Stats is a job with what its tasks have used. It counts the attempts that gave tasks their results.
      type: object
      required: [id, number, name, owner, state, site, exit_code, reason, tasks, submitted_at, ended_at, kept_until, unfetched, held, asked, run_seconds, cpu_seconds, cores, peak_memory_bytes, peak_disk_bytes, over_memory, over_time, over_disk, suggested]
      properties:
        asked:
          description: Asked is the job's present needs.
          allOf: [{$ref: '#/components/schemas/Needs'}]
        cores:
          description: Cores is CPUSeconds over RunSeconds, for the tasks that ran for half a second or more.
          allOf: [{$ref: '#/components/schemas/Spread'}]
        cpu_seconds:
          allOf: [{$ref: '#/components/schemas/Spread'}]
        ended_at:
          type: string
          format: date-time
          nullable: true
        exit_code:
          type: integer
          nullable: true
        held:
          description: Held says that its owner or a restore has held the job, until Client.Release.
          type: boolean
        home:
          description: Home is set for a job that another site keeps for this one. Such a job has no Number.
          type: string
        id:
          type: string
        is_workflow:
          description: IsWorkflow says that Tasks counts steps. Each step is a job, and names its Workflow.
          type: boolean
        kept_until:
          description: KeptUntil is when a job that has ended is removed, with its logs and files.
          type: string
          format: date-time
          nullable: true
        name:
          type: string
        number:
          description: Number names the job as its ID does, at its home. It is also the job's SLURM_JOB_ID.
          type: integer
          format: int64
        over_disk:
          type: integer
        over_memory:
          description: These count the tasks that were ended for a limit, and so would have used more.
          type: integer
        over_time:
          type: integer
        owner:
          type: string
        peak_disk_bytes:
          allOf: [{$ref: '#/components/schemas/Spread'}]
        peak_memory_bytes:
          allOf: [{$ref: '#/components/schemas/Spread'}]
        reason:
          type: string
        returning:
          description: Returning counts the cancelled tasks whose files are still on their way. A list of jobs leaves it out.
          type: integer
        run_seconds:
          allOf: [{$ref: '#/components/schemas/Spread'}]
        site:
          type: string
        state:
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
        submitted_at:
          type: string
          format: date-time
        suggested:
          description: Suggested would fit all of those tasks, with some room to spare. A field that is 0 has no suggestion.
          allOf: [{$ref: '#/components/schemas/Resize'}]
        tasks:
          allOf: [{$ref: '#/components/schemas/TaskCounts'}]
        unfetched:
          description: Unfetched says that some task has outputs that the owner has not fetched.
          type: boolean
        warning:
          description: Warning is the first warning that any of the job's results had. Details has them all.
          type: string
        workflow:
          type: string
    Status:
      description: Status is what the site is doing just now, for all its users together.
      type: object
      required: [version, started_at, problems, open_jobs, waiting_tasks, own_tasks, flows]
      properties:
        flows:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Flow'}
        news:
          description: News names the members that await approval, and those that have joined in the last week.
          type: array
          items: {type: string}
        not_lending:
          description: NotLending is as in Peer.
          type: string
        open_jobs:
          description: OpenJobs have not ended, and WaitingTasks are those of their tasks that wait for a slot.
          type: integer
        own_tasks:
          description: OwnTasks are this site's tasks that run here.
          type: integer
        problems:
          description: Problems is empty while the site is healthy.
          type: array
          nullable: true
          items: {type: string}
        set_aside:
          description: SetAside are the site's machines that have failed tasks, and get only an occasional one until that ends well.
          type: array
          items: {$ref: '#/components/schemas/SetAside'}
        started_at:
          type: string
          format: date-time
        version:
          description: Version is that of the peer's program.
          type: string
        waiting_tasks:
          type: integer
        warnings:
          description: Warnings say what the admin should look at, although the site works.
          type: array
          items: {type: string}
    Step:
      description: Step is a job in a workflow.
      type: object
      required: [id, number, name, owner, state, site, exit_code, reason, tasks, submitted_at, ended_at, kept_until, unfetched, held, after]
      properties:
        after:
          type: array
          nullable: true
          items: {type: string}
        ended_at:
          type: string
          format: date-time
          nullable: true
        exit_code:
          type: integer
          nullable: true
        held:
          description: Held says that its owner or a restore has held the job, until Client.Release.
          type: boolean
        home:
          description: Home is set for a job that another site keeps for this one. Such a job has no Number.
          type: string
        id:
          type: string
        is_workflow:
          description: IsWorkflow says that Tasks counts steps. Each step is a job, and names its Workflow.
          type: boolean
        kept_until:
          description: KeptUntil is when a job that has ended is removed, with its logs and files.
          type: string
          format: date-time
          nullable: true
        name:
          type: string
        number:
          description: Number names the job as its ID does, at its home. It is also the job's SLURM_JOB_ID.
          type: integer
          format: int64
        owner:
          type: string
        reason:
          type: string
        returning:
          description: Returning counts the cancelled tasks whose files are still on their way. A list of jobs leaves it out.
          type: integer
        site:
          type: string
        state:
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
        submitted_at:
          type: string
          format: date-time
        tasks:
          allOf: [{$ref: '#/components/schemas/TaskCounts'}]
        unfetched:
          description: Unfetched says that some task has outputs that the owner has not fetched.
          type: boolean
        warning:
          description: Warning is the first warning that any of the job's results had. Details has them all.
          type: string
        workflow:
          type: string
    Stream:
      description: Stream says what a stream to a running task is for. Set one of Command, Attach and Port.
      type: object
      properties:
        attach:
          description: Attach leads to the terminal of a job that has one. Its output is sent from Offset on.
          type: boolean
        command:
          description: Command is run inside the task, with Env added to the task's variables, and on a terminal if that is set.
          type: array
          items: {type: string}
        env:
          type: array
          items: {type: string}
        offset:
          type: integer
          format: int64
        port:
          description: Port is one on which the task listens.
          type: integer
        terminal:
          allOf: [{$ref: '#/components/schemas/Terminal'}]
    Submission:
      description: Submission is a request for a new job. Its inputs must have been uploaded.
      type: object
      properties:
        after:
          description: After are jobs that must succeed first. The jobs that an input is From must do so too.
          type: array
          items: {type: string}
        after_any:
          description: AfterAny are jobs that must end first, however they do. AfterFailure are jobs that must fail or be cancelled first.
          type: array
          items: {type: string}
        after_failure:
          type: array
          items: {type: string}
        all_memory:
          type: boolean
        allow_data:
          description: AllowData are names of the owner's data, or glob patterns, that a task at another site may read.
          type: array
          items: {type: string}
        append_logs:
          description: AppendLogs adds to the files of Stdout and Stderr, where they would otherwise be written anew.
          type: boolean
        array:
          type: array
          items: {$ref: '#/components/schemas/Range'}
        at_once:
          description: AtOnce, if set, is the most tasks that may run at a time.
          type: integer
        begin_at_ms:
          description: BeginAt, if set, is the earliest start of a task, in Unix milliseconds on the home's clock.
          type: integer
          format: int64
        checkpoint:
          description: Checkpoint, if set, says how tasks save their state. Time is then that of all attempts together, and a task may run at a site whose time limit is shorter.
          allOf: [{$ref: '#/components/schemas/Checkpointing'}]
        command:
          type: array
          nullable: true
          items: {type: string}
        comment:
          description: Comment is the owner's own note.
          type: string
        confined:
          description: Confined treats the task as another site's even at home. The home sets it for a job that a task at another site has submitted.
          type: boolean
        copied_at_ms:
          description: CopiedAt is when the submitter began to read Folder, in Unix milliseconds, if that was before the job was accepted. No result replaces a file that has changed since.
          type: integer
          format: int64
        cores:
          type: integer
        destinations:
          description: Destinations are the URLs to which the outputs of all tasks are written unasked.
          type: array
          items: {$ref: '#/components/schemas/Destination'}
        dialect:
          description: Dialect names the batch system whose variables and commands the task expects.
          type: string
          enum: [gridengine, htcondor, pbs, slurm]
        disk_bytes:
          type: integer
          format: int64
        env:
          description: KEY=VALUE
          type: array
          items: {type: string}
        fed:
          description: Fed keeps standard input open for what the owner sends while the task runs.
          type: boolean
        fills_retry:
          description: FillsRetry has RetryPlaceholder filled in the command and the environment.
          type: boolean
        final_exit_code:
          description: FinalExitCode, if set, fails a task at once, even if it has Retries left.
          type: integer
        folder:
          description: Folder, if set, is the absolute path at home to which the outputs of all tasks are delivered unasked.
          type: string
        gpu_memory_bytes:
          description: GPUMemory is the least bytes of each GPU.
          type: integer
          format: int64
        gpu_type:
          description: GPUType is a model, like "a100", or a slice of one, like "1g.5gb". Each site may spell it differently.
          type: string
        gpus:
          type: integer
        hold:
          description: Hold submits the job on hold, so that it waits for its owner to release it.
          type: boolean
        hold_for_site:
          description: HoldForSite accepts a job that no present member could run.
          type: boolean
        home:
          description: Home, if set, is the site that is to keep the job, by name or ID. Its mounts must be copies. A step's own is ignored.
          type: string
        home_env:
          description: HomeEnv are variables that make sense only in the home's system, such as those that say which modules are loaded.
          type: array
          items: {type: string}
        home_folder:
          description: HomeFolder is the owner's HOME. At a lender it is empty but for the mounts in it, and for Startup.
          type: string
        id:
          description: ID, if set, must come from job.NewID. It lets a job's text, and other steps, refer to the job.
          type: string
        image:
          description: Image is the Path of the input that is the container to run in.
          type: string
        in_parents_folder:
          description: InParentsFolder lets a job that a task submits have that task's Folder. Otherwise it has none.
          type: boolean
        in_place:
          description: InPlace runs the tasks at home, in Folder itself.
          type: boolean
        inputs:
          type: array
          items: {$ref: '#/components/schemas/Input'}
        keep_warnings:
          description: KeepWarnings adds the peer's own warnings to those of the spec, for a caller that shows none.
          type: boolean
        kept_for:
          description: KeptFor is the ID of the site whose user has submitted the job, if that is not its home. The home sets it.
          type: string
        leave_over_bytes:
          description: LeaveOver, if set, leaves a task's outputs at its lender if they take so many bytes or more.
          type: integer
          format: int64
        max_memory_bytes:
          description: MaxMemory, if set, lets a task that runs out of memory run again with more, up to so many bytes.
          type: integer
          format: int64
        memory_bytes:
          type: integer
          format: int64
        mounts:
          type: array
          items: {$ref: '#/components/schemas/Mount'}
        name:
          type: string
        no_rerun:
          description: NoRerun fails a task that may have started, where it would otherwise run again.
          type: boolean
        no_rerun_in_place:
          description: NoRerunInPlace is like NoRerun, but only for an attempt that may have worked in the owner's own folder.
          type: boolean
        nodes:
          type: integer
        notify:
          allOf: [{$ref: '#/components/schemas/Notify'}]
        ntasks:
          description: NTasks is the number of MPI ranks on all of a task's nodes; 0 means one for each core.
          type: integer
        origin:
          description: Origin is set for a script, which takes its submit folder along.
          allOf: [{$ref: '#/components/schemas/Origin'}]
        output_bytes:
          description: OutputBytes is the room that a lender must have for one task's outputs.
          type: integer
          format: int64
        outputs:
          description: Outputs are paths or glob patterns below the task's directory.
          type: array
          items: {type: string}
        parent:
          description: Parent is the job whose task submitted this one. The home sets it.
          type: string
        pauses:
          description: 'Pauses lets the job''s one task end with a Pause. The jobs that the task submits then belong to it: they may deliver to its folder, and are cancelled when it ends in any other way. The pausing jobs of one workflow take turns.'
          type: boolean
        port:
          description: Port, if set, is the one on which each task listens for the others. It needs Together.
          type: integer
        priority:
          description: Priority orders one owner's waiting jobs; higher goes first.
          type: integer
        programs:
          description: Programs take the place of the command's first word on their platforms.
          type: array
          items: {$ref: '#/components/schemas/Program'}
        prologue:
          description: Prologue has the site's prologue run first, which makes `module` work.
          type: boolean
        rank:
          type: string
        reach:
          description: Reach are ports of the home's loopback, which the task finds at the same ports of its own.
          type: array
          items: {type: integer}
        refreshed_at_ms:
          description: RefreshedAt is the CopiedAt of the last Refresh. The home sets it.
          type: integer
          format: int64
        require:
          description: Require and Rank are CEL expressions over a site's attributes.
          type: string
        reservation:
          description: Reservation, if set, is the one in which the tasks run. The home clears it when that ends before the job does.
          type: string
        retries:
          description: Retries is how often a task that fails by itself runs again.
          type: integer
        return_changed:
          description: ReturnChanged adds to the outputs every file that the task has made or changed.
          type: boolean
        route:
          description: Route is the partition, account and QOS for tasks that run in the home's own batch system.
          allOf: [{$ref: '#/components/schemas/JobRoute'}]
        secret_values:
          description: SecretValues has a value for each of Secrets, by name. Each step has its own. The peer seals them, and never shows them.
          type: object
          additionalProperties: {type: string}
        secrets:
          description: Secrets name the variables whose values a task gets from its home as it starts.
          type: array
          items: {type: string}
        sites:
          description: Sites, if given, are the only ones that may run the job.
          type: array
          items: {type: string}
        starts_containers:
          description: StartsContainers says that the command runs Apptainer by itself.
          type: boolean
        startup:
          description: Startup, if set, stands in for the owner's ~/.bashrc at a lender.
          type: string
        stderr:
          type: string
        stdin:
          description: Stdin is a file below the task's directory. Stdout and Stderr are files there that get a copy of the logs and come back as outputs; they may be the same.
          type: string
        stdout:
          type: string
        steps:
          description: Steps make the submission a workflow. Of a workflow's own spec, only Name, Notify and what says when it may start are used.
          type: array
          items: {$ref: '#/components/schemas/Submission'}
        symlinks:
          description: Symlinks are the links of the home by which the job reaches its mounts and its folder.
          type: array
          items: {$ref: '#/components/schemas/Symlink'}
        system:
          description: System chooses whose operating system and modules a task runs in. If it is empty, SystemNeeds decide.
          type: string
          enum: [home, lender]
        system_needs:
          allOf: [{$ref: '#/components/schemas/SystemNeeds'}]
        system_offer:
          description: Offer is the home's system, if the job may use it. The home sets it.
          allOf: [{$ref: '#/components/schemas/SystemOffer'}]
        table:
          description: Table gives each task of a sweep its own values.
          allOf: [{$ref: '#/components/schemas/Table'}]
        terminal:
          description: Terminal, if set, runs the command on a terminal of that size, to which its owner can attach. All its output is then standard output.
          allOf: [{$ref: '#/components/schemas/Terminal'}]
        time_ns:
          type: integer
          format: int64
        time_signal:
          allOf: [{$ref: '#/components/schemas/TimeSignal'}]
        together:
          type: boolean
        warnings:
          description: Warnings are those that the submitter has not been shown.
          type: array
          items: {type: string}
        whole_node:
          description: WholeNode has the home raise Cores to those of a node, and GPUs too unless they are 0. AllMemory does so for Memory.
          type: boolean
        work_dir:
          description: WorkDir is the folder below the task's directory in which the command starts.
          type: string
    Symlink:
      description: Symlink is a symbolic link.
      type: object
      properties:
        path:
          type: string
        target:
          type: string
    System:
      description: System is what a site lets its users' tasks take along of its operating system and modules.
      type: object
      required: [paths, modules, condition]
      properties:
        condition:
          description: Condition is a CEL expression, which holds for the nodes that can run all of it.
          type: string
        modules:
          type: array
          nullable: true
          items: {type: string}
        paths:
          type: array
          nullable: true
          items: {type: string}
    SystemNeeds:
      description: SystemNeeds are what a script uses of a system. A lender that does not advertise them all runs it in the home's.
      type: object
      properties:
        modules:
          type: array
          items: {type: string}
        programs:
          type: array
          items: {type: string}
    SystemOffer:
      description: SystemOffer is the part of its system that a home lets a task take along.
      type: object
      properties:
        condition:
          description: Condition is a CEL expression, which holds for the nodes that can run this system.
          type: string
        mounts:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Mount'}
        prologue:
          description: Prologue takes the place of the lender's.
          type: string
        symlinks:
          type: array
          items: {$ref: '#/components/schemas/Symlink'}
    Table:
      description: Table has a row for each task of an array, in order. {COLUMN} stands for the task's value wherever TaskPlaceholder may, and in the environment.
      type: object
      properties:
        columns:
          type: array
          nullable: true
          items: {type: string}
        rows:
          type: array
          nullable: true
          items: {type: array, items: {type: string}}
    Task:
      description: Task is where one task of a job stands.
      type: object
      required: [task, state, attempt]
      properties:
        attempt:
          description: Attempt is the one that gave its result, or else the latest. It is nil if the task has had none.
          allOf: [{$ref: '#/components/schemas/Attempt'}]
          nullable: true
        state:
          type: string
          enum: [cancelled, failed, running, succeeded, waiting]
        task:
          type: integer
    TaskCounts:
      description: TaskCounts counts a job's tasks by state.
      type: object
      required: [total, waiting, running, succeeded, failed, cancelled]
      properties:
        cancelled:
          type: integer
        failed:
          type: integer
        running:
          type: integer
        succeeded:
          type: integer
        total:
          type: integer
        waiting:
          type: integer
    TaskPage:
      description: TaskPage is a page of a job's tasks. Next is empty on the last.
      type: object
      required: [tasks]
      properties:
        next:
          type: string
        tasks:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Task'}
    Terminal:
      description: Terminal is the size of one, in characters.
      type: object
      properties:
        columns:
          type: integer
        rows:
          type: integer
    TimeSignal:
      description: TimeSignal tells a task that its time limit is near, so that it can save its work.
      type: object
      properties:
        before_ns:
          type: integer
          format: int64
        signal:
          description: Signal is a name like "USR1". It is sent so long Before the limit.
          type: string
        to:
          type: string
          enum: ["", command, steps]
    Usage:
      description: Usage is the core-hours of the tasks of one site, organisation or user, by this site's own books.
      type: object
      required: [name, tasks, lent_core_hours, borrowed_core_hours, own_core_hours, balance_core_hours, lent_gpu_hours, borrowed_gpu_hours, own_gpu_hours, evicted_core_hours, evicted_elsewhere_core_hours, evicted_gpu_hours, idle_core_hours, idle_gpu_hours, allocated_core_hours, allocated_gpu_hours]
      properties:
        allocated_core_hours:
          description: 'Allocated is all that was held at this site: lent, own, evicted and idle. A batch system''s accounting shows the same.'
          type: number
        allocated_gpu_hours:
          type: number
        balance_core_hours:
          description: Balance is set for another site. It is what that site has given to this one, less what it has taken, with older work counting for less. A site with a higher balance is served sooner.
          type: number
          nullable: true
        borrowed_core_hours:
          type: number
        borrowed_gpu_hours:
          type: number
        evicted_core_hours:
          description: Evicted is the work that this site threw away, by an eviction or a failure. EvictedElsewhere is what other sites threw away of this one's.
          type: number
        evicted_elsewhere_core_hours:
          type: number
        evicted_gpu_hours:
          type: number
        idle_core_hours:
          description: Idle is what this site's batch jobs held and no task used.
          type: number
        idle_gpu_hours:
          type: number
        lent_core_hours:
          description: Lent is what other sites' tasks used here. Borrowed is what this site's tasks used elsewhere, and Own what they used here.
          type: number
        lent_gpu_hours:
          type: number
        name:
          type: string
        own_core_hours:
          type: number
        own_gpu_hours:
          type: number
        tasks:
          type: integer
    Verdict:
      description: Verdict is where a job stands with one site.
      type: object
      required: [site, status, code, detail]
      properties:
        code:
          description: Code names the reason for the status, for programs. Detail gives the same reason for people.
          type: string
        detail:
          type: string
        fetch_bytes:
          description: FetchBytes is what the site lacks of the job's large inputs, and FetchSeconds the time to bring that.
          type: integer
          format: int64
        fetch_seconds:
          type: number
        site:
          type: string
        status:
          description: Status is excluded, unfit, offline, refused, avoided, not asked, asked, fetching, queued, starting, delayed or available.
          type: string
