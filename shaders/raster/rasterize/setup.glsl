// From three corners to three integer edges and a depth plane. Include it after mesh.glsl.
//
// Corners snap to 1/256 of a pixel, counted from the middle of the image, as in graphics hardware. From there on
// coverage is exact, and an edge depends on its two ends alone: the triangles on its two sides get the same numbers
// with opposite signs. Nothing is cut into pieces. A corner that is behind the camera or too far out to snap still
// gives its edges a direction, and the three half-planes meet in just the part of the triangle where w > 0.

const int SUBPIXELS = 256;
const float GUARD = float(1 << 23); // in subpixels; it keeps an edge's normal within 2^24

struct Triangle {
    vec4 corners[3]; // z runs from 0 to w
    ivec2 snapped[3];
    bool snaps[3];
    bool plain; // every corner snaps, and lies between the near and far planes
    ivec2 first, last; // the pixels of its bounding box
};

// A point p, in subpixels, is inside if dot(normal, p) + offset >= 0.
struct Edge {
    ivec2 normal;
    int64_t offset;
};

// Depth at p is base + dot(slope, p - origin), and between `bounds`.
struct Plane {
    ivec2 origin;
    float base;
    vec2 slope, bounds;
};

ivec2 half_size() {
    return ivec2(width, height) * (SUBPIXELS / 2);
}

ivec2 centre_of(ivec2 pixel) {
    return pixel * SUBPIXELS + SUBPIXELS / 2 - half_size();
}

// False if the triangle is invalid, or plainly covers no pixel.
bool load_triangle(uint view, uint id, out Triangle t) {
    // In order of index, so that the two faces of a double-sided triangle get the same depth to the last bit.
    uvec3 given = triangles.at[id];
    uint low = min(given.x, min(given.y, given.z)), high = max(given.x, max(given.y, given.z));
    mat3x4 corners;
    bool valid = load_corners(view, uvec3(low, given.x ^ given.y ^ given.z ^ low ^ high, high), corners);

    uint ahead = 0u, too_near = 0u, too_far = 0u, snapping = 0u;
    [[unroll]] for (int i = 0; i < 3; i++) {
        vec4 corner = vec4(corners[i].xy, unit_z(corners[i]), corners[i].w);
        precise vec2 point = corner.xy / corner.w * vec2(half_size());
        t.corners[i] = corner;
        t.snapped[i] = ivec2(roundEven(clamp(point, -GUARD, GUARD)));
        t.snaps[i] = corner.w > 0.0 && all(lessThan(abs(point), vec2(GUARD)));
        ahead += uint(corner.w > 1e-36); // less may divide to NaN
        too_near += uint(corner.z < 0.0);
        too_far += uint(corner.z > corner.w);
        snapping += uint(t.snaps[i]);
    }
    t.plain = snapping == 3u && too_near + too_far == 0u;
    t.first = ivec2(0);
    t.last = ivec2(width, height) - 1;
    if (ahead == 3u) {
        ivec2 origin = centre_of(ivec2(0));
        t.first = max(t.first, min(t.snapped[0], min(t.snapped[1], t.snapped[2])) - origin + SUBPIXELS - 1 >> 8);
        t.last = min(t.last, max(t.snapped[0], max(t.snapped[1], t.snapped[2])) - origin >> 8);
    }
    return valid && ahead > 0u && too_near < 3u && too_far < 3u && all(lessThanEqual(t.first, t.last));
}

int64_t dot64(ivec2 a, ivec2 b) {
    return int64_t(a.x) * int64_t(b.x) + int64_t(a.y) * int64_t(b.y);
}

int64_t value_at(Edge edge, ivec2 point) {
    return dot64(edge.normal, point) + edge.offset;
}

Edge edge_through(ivec2 point, ivec2 direction) {
    ivec2 normal = ivec2(-direction.y, direction.x);
    return Edge(normal, -dot64(normal, point));
}

// The power of two that brings the larger component just under 2^24.
float widening(vec2 v) {
    return uintBitsToFloat(min(277u - (magnitude_bits(v.xyxy) >> 23), 254u) << 23);
}

// An edge with an end that does not snap. If the other end does, the edge shifts to go exactly through it. It must
// not turn: an edge that runs from the horizon to behind the camera would swing across the whole image.
// `precise` forbids fused multiply-adds, which would round the two directions of an edge differently.
Edge distant_edge(Triangle t, int from, int to) {
    precise vec3 a = t.corners[from].xyw, b = t.corners[to].xyw, sides = vec3(half_size().yx, half_size().x);
    precise vec3 line = (a.yzx * b.zxy - a.zxy * b.yzx) * sides * vec3(1.0, 1.0, half_size().y);
    line *= widening(line.xy);
    ivec2 normal = ivec2(line.xy), end = t.snaps[from] ? t.snapped[from] : t.snapped[to];
    if (t.snaps[from] || t.snaps[to]) return Edge(normal, -dot64(normal, end));
    return Edge(normal, int64_t(clamp(line.z, -1e17, 1e17)));
}

// Turns an edge so that the inside is positive, and leaves the line itself to top and left edges only.
Edge with_fill_rule(Edge edge, bool flip) {
    if (flip) edge = Edge(-edge.normal, -edge.offset);
    bool top_left = edge.normal.x > 0 || edge.normal.x == 0 && edge.normal.y > 0;
    return Edge(edge.normal, edge.offset - int64_t(!top_left));
}

// Both set-ups return false for a triangle without area.
bool set_up_plain(Triangle t, out Edge edges[3], out Plane plane) {
    ivec2 u = t.snapped[1] - t.snapped[0], v = t.snapped[2] - t.snapped[0];
    float area = float(dot64(u, ivec2(v.y, -v.x)));
    vec3 z;
    [[unroll]] for (int i = 0; i < 3; i++) {
        edges[i] = with_fill_rule(edge_through(t.snapped[i], t.snapped[(i + 1) % 3] - t.snapped[i]), area < 0.0);
        z[i] = depth_of(t.corners[i].z, t.corners[i].w);
    }
    vec2 slope = ((z.y - z.x) * vec2(v.y, -v.x) - (z.z - z.x) * vec2(u.y, -u.x)) / area;
    plane = Plane(t.snapped[0], z.x, slope, vec2(min(z.x, min(z.y, z.z)), min(max(z.x, max(z.y, z.z)), 1.0)));
    return area != 0.0;
}

float size_of(vec4 row) {
    return dot(abs(row.xyz), vec3(1.0));
}

// Solves for the plane without dividing by any w. Returns the corners' determinant, whose sign is the winding.
float homogeneous_plane(Triangle t, out Plane plane) {
    float base;
    mat4x3 columns = transpose(mat3x4(t.corners[0], t.corners[1], t.corners[2]));
    mat3x4 rows = transpose(mat4x3(columns[0], columns[1], columns[3], split_depth(columns[2], columns[3], base)));
    // Corners that lie close together agree in their leading digits. Make the rows short before multiplying them.
    [[unroll]] for (int i = 0; i < 2; i++) {
        if (size_of(rows[0]) > min(size_of(rows[1]), size_of(rows[2]))) rows = mat3x4(rows[1], rows[2], rows[0]);
    }
    vec4 a = rows[0], b = rows[1] - a, c = rows[2] - a;
    if (size_of(rows[2] - rows[1]) < size_of(c)) c = rows[2] - rows[1];
    precise vec3 normal = b.yzx * c.zxy - b.zxy * c.yzx; // exactly zero if two corners are the same
    float volume = dot(a.xyz, normal);
    vec3 terms = (a.w * normal + b.w * cross(c.xyz, a.xyz) + c.w * cross(a.xyz, b.xyz)) / volume;
    plane = Plane(ivec2(0), base + terms.z, terms.xy / vec2(half_size()), vec2(0.0, 1.0));
    return magnitude_bits(terms.xyzz) < INFINITY_BITS ? volume : 0.0;
}

bool set_up_clipped(Triangle t, out Edge edges[3], out Plane plane) {
    float volume = homogeneous_plane(t, plane), area = volume;
    if (t.snaps[0] && t.snaps[1] && t.snaps[2]) {
        area = float(value_at(edge_through(t.snapped[0], t.snapped[1] - t.snapped[0]), t.snapped[2]));
    }
    [[unroll]] for (int i = 0; i < 3; i++) {
        int next = (i + 1) % 3;
        Edge edge = edge_through(t.snapped[i], t.snapped[next] - t.snapped[i]);
        if (!(t.snaps[i] && t.snaps[next])) edge = distant_edge(t, i, next);
        edges[i] = with_fill_rule(edge, area < 0.0);
    }
    // A strip from behind the camera to the horizon ends in an edge so short that snapping may turn it over.
    // The other two then bound the triangle alone.
    [[unroll]] for (int i = 0; i < 3; i++) {
        int next = (i + 1) % 3, last = (i + 2) % 3;
        bool turned = value_at(edges[next], t.snapped[i]) <= 0l || value_at(edges[last], t.snapped[next]) <= 0l;
        if (t.snaps[i] && t.snaps[next] && t.corners[last].w < 0.0 && turned) edges[i] = Edge(ivec2(0), 0l);
    }
    return area != 0.0 && volume != 0.0;
}

float depth_at(Plane plane, ivec2 point) {
    return plane.base + dot(plane.slope, vec2(point - plane.origin));
}
